// What detectors do with their boxes.
#include "builder/terms.h"
#include "import/tflite/flexbuffer.h"
#include "import/tflite/operators/operators.h"
#include "nodes/image/detections.h"
#include "nodes/image/image.h"

namespace lowbit::tflite {
namespace {

// The outputs have room for the most boxes that may be kept, and zeros after those that are.
template <bool GivesScores>
void import_suppression(Operation& op) {
  enum { kBoxes, kScores, kLimit, kOverlap, kLeastScore, kSoftness };
  if (GivesScores && constant_of(op.floats(kSoftness), "the sigma").item() != 0) {
    fail(ErrorCode::unsupported, "soft suppression is not supported");
  }
  Value* scores = op.floats(kScores);
  Value* rows = op.add(suppression_op(/*is_centered=*/false),
                       {unsqueeze(op, op.floats(kBoxes), {0}), unsqueeze(op, scores, {0, 1}),
                        op.list(kLimit), op.floats(kOverlap), op.floats(kLeastScore)});
  Value* kept = squeeze(op, slice(op, rows, 1, 2, 3), {1});
  Value* count = size_of(op, kept, 0);
  Value* room = concat(op, {list_of(op, {0}), minus(op, op.list(kLimit), count)}, 0);
  const auto padded = [&](Value* list) {
    return op.add(reshape_op(true),
                  {op.add(pad_op(PadMode::constant), {list, room}), op.list(kLimit)});
  };
  op.set(cast(op, padded(kept), DType::s32), 0);
  if (GivesScores) op.set(padded(op.add(gather_op(0), {scores, kept})), 1);
  op.set(cast(op, reshape(op, count, {}), DType::s32), GivesScores ? 2 : 1);
}

// An anchor is its centre and its size, y first. A box moves it by a share of that size, and
// scales it by an exponential.
Value* decoded_corners(Operation& op, FlexMap& options) {
  Value* codes = op.floats(0);
  Value* anchors = op.floats(2);
  const auto scaled = [&](int64_t first, const char* y, const char* x) {
    const std::vector scales = {static_cast<float>(options.real(y)),
                                static_cast<float>(options.real(x))};
    return over(op, slice(op, codes, -1, first, first + 2),
                op.constant(ops::vector_tensor(scales)));
  };
  Value* size = slice(op, anchors, -1, 2, 4);
  Value* shift = times(op, scaled(0, "y_scale", "x_scale"), size);
  Value* center = plus(op, shift, slice(op, anchors, -1, 0, 2));
  Value* growth = apply(op, {UnaryFunction::exp}, scaled(2, "h_scale", "w_scale"));
  Value* half = with_number(op, BinaryFunction::multiply, times(op, growth, size), 0.5);
  return concat(op, {minus(op, center, half), plus(op, center, half)}, -1);
}

void import_detection_post_process(Operation& op) {
  constexpr int kUsualPerClass = 100;
  FlexMap options(op.custom_options());
  const bool is_per_class = options.integer("use_regular_nms", 0) != 0;
  const ops::DetectionSpec spec = {
      .classes = options.integer("num_classes"),
      .most_boxes = options.integer("max_detections"),
      .classes_per_box = options.integer("max_classes_per_detection"),
      .boxes_per_class =
          is_per_class ? std::optional(options.integer("detections_per_class", kUsualPerClass))
                       : std::nullopt,
      .least_score = static_cast<float>(options.real("nms_score_threshold")),
      .overlap = static_cast<float>(options.real("nms_iou_threshold"))};
  const Node& node = op.add_node(detections_op(spec), {decoded_corners(op, options), op.floats(1)});
  for (size_t i = 0; i < node.outputs().size(); ++i) op.set(&node.output(i), i);
}

}  // namespace

std::vector<Operator> detection_operators() {
  return {
      {"NON_MAX_SUPPRESSION_V4", import_suppression<false>},
      {"NON_MAX_SUPPRESSION_V5", import_suppression<true>},
  };
}

std::vector<Operator> custom_detection_operators() {
  return {{"TFLite_Detection_PostProcess", import_detection_post_process}};
}

}  // namespace lowbit::tflite
