// MediaPipe's custom operators.
#include "builder/terms.h"
#include "import/tflite/flexbuffer.h"
#include "import/tflite/operators/operators.h"
#include "import/tflite/operators/weights.h"
#include "nodes/conv/conv.h"
#include "nodes/image/image.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::tflite {
namespace {

// The options are a C struct of 32-bit numbers: the padding, the strides and a pool's window, each
// width first.
ops::Window struct_window(Operation& op, bool has_kernel) {
  enum { kPadding, kStrideWidth, kStrideHeight, kWidth, kHeight };
  constexpr int kSame = 1;
  const std::vector<std::byte> bytes = op.custom_options();
  Source source(bytes);
  const auto field = [&](size_t index) {
    return int64_t{source.number<int32_t>(index * sizeof(int32_t))};
  };
  return {.kernel = has_kernel ? Ints{field(kHeight), field(kWidth)} : Ints{},
          .strides = {field(kStrideHeight), field(kStrideWidth)},
          .auto_pad = field(kPadding) == kSame ? ops::AutoPad::same_upper : ops::AutoPad::none};
}

void import_transposed_convolution(Operation& op) {
  op.set_real(op.add(transposed_convolution_op({struct_window(op, false)}, 1),
                     {op.floats(0), real_weights(op, 1, {3, 0, 1, 2}), op.floats(2)}));
}

// The two operators below number the pixels of each window, row by row.
Ints tile_of(Operation& op) {
  const ops::Window window = struct_window(op, true);
  ops::check_window(window);
  if (window.kernel != window.strides) fail(ErrorCode::unsupported, "its windows must not overlap");
  return window.kernel;
}

void import_max_pool_with_index(Operation& op) {
  const Ints tile = tile_of(op);
  Value* x = op.floats(0);
  const int64_t rows = op.size(0, 1) / tile[0];
  const int64_t columns = op.size(0, 2) / tile[1];
  Value* tiles = reshape(op, x, {0, rows, tile[0], columns, tile[1], op.size(0, 3)});
  Value* pixels =
      reshape(op, transpose(op, tiles, {0, 1, 3, 2, 4, 5}), {0, 0, 0, -1, op.size(0, 3)});
  op.set(op.add(max_pool_op({tile, tile}), {x}), 0);
  op.set(cast(op, op.add(extreme_index_op({3, true, false, false}), {pixels}), DType::f32), 1);
}

void import_max_unpool(Operation& op) {
  const Ints tile = tile_of(op);
  Value* numbers = cast(op, counting(op, list_of(op, {element_count(tile)})), DType::f32);
  Value* chosen = unsqueeze(op, apply(op, {UnaryFunction::floor}, op.floats(1)), {2, 4});
  Value* is_chosen =
      apply(op, BinaryFunction::equal, chosen, reshape(op, numbers, {tile[0], 1, tile[1], 1}));
  Value* x = op.floats(0);
  Value* tiles = where(op, is_chosen, unsqueeze(op, x, {2, 4}), scalar_like(op, x, 0));
  op.set(reshape(op, tiles, {0, op.size(0, 1) * tile[0], op.size(0, 2) * tile[1], op.size(0, 3)}));
}

// The rest crop a region of a face or a hand. Its 4 x 4 matrix takes a pixel of the crop to the
// image, and only the rows and columns for x, y and the shift matter.

void check_second_version(const Operation& op) {
  if (op.info().version == 2) return;
  fail(ErrorCode::unsupported, "its version is ", op.info().version, "; supported: 2");
}

Value* floats_of(Builder& g, const std::vector<float>& values, const Shape& shape) {
  return g.constant(ops::vector_tensor(values).reshape(shape));
}

// `points` is [..., 2].
Value* transformed(Operation& op, Value* points, Value* matrix) {
  Value* rows = slice(op, reshape(op, matrix, {4, 4}), 0, 0, 2);
  return plus(op, matmul(op, points, slice(op, rows, 1, 0, 2), true),
              reshape(op, slice(op, rows, 1, 3, 4), {2}));
}

// The crop is turned so that two landmarks lie at a given angle, and then holds a set of landmarks.
void import_landmarks_to_matrix(Operation& op) {
  check_second_version(op);
  FlexMap options(op.custom_options());
  const auto pair = [&](const char* x, const char* y) {
    return floats_of(
        op, {static_cast<float>(options.real(x, 1)), static_cast<float>(options.real(y, 1))},
        {1, 2});
  };
  Value* landmarks = slice(op, reshape(op, op.floats(0), {-1, 3}), 1, 0, 2);
  const auto points = [&](const Ints& indices) {
    return op.add(gather_op(0), {landmarks, list_of(op, indices)});
  };
  Value* right = points({options.integer("right_rotation_idx")});
  Value* line = minus(op, right, points({options.integer("left_rotation_idx")}));
  Value* across = slice(op, line, 1, 0, 1);
  Value* angle =
      with_number(op, BinaryFunction::subtract, angle_of(op, slice(op, line, 1, 1, 2), across),
                  options.real("target_rotation_radians", 0));
  Value* cosine =
      times(op, apply(op, {UnaryFunction::cos}, angle), floats_of(op, {1, 0, 0, 1}, {2, 2}));
  Value* turn =
      plus(op, cosine,
           times(op, apply(op, {UnaryFunction::sin}, angle), floats_of(op, {0, -1, 1, 0}, {2, 2})));

  Value* upright = matmul(op, points(options.integers("subset_idxs")), turn);
  Value* least = reduce(op, ops::Accumulation::min, upright, {0});
  Value* most = reduce(op, ops::Accumulation::max, upright, {0});
  Value* extent = times(op, minus(op, most, least), pair("scale_x", "scale_y"));
  Value* corner =
      with_number(op, BinaryFunction::multiply, minus(op, plus(op, least, most), extent), 0.5);
  Value* linear = times(op, turn, over(op, extent, pair("output_width", "output_height")));
  Value* top =
      concat(op, {linear, floats_of(op, {0, 0}, {2, 1}), matmul(op, turn, corner, true)}, 1);
  op.set(reshape(op, concat(op, {top, floats_of(op, {0, 0, 1, 0, 0, 0, 0, 1}, {2, 4})}, 0),
                 {1, 4, 4}));
}

void import_transform_landmarks(Operation& op) {
  check_second_version(op);
  Value* landmarks = op.floats(0);
  Value* moved = transformed(op, slice(op, landmarks, -1, 0, 2), op.floats(1));
  op.set(op.size(0, -1) == 2 ? moved
                             : concat(op, {moved, slice(op, landmarks, -1, 2, INT64_MAX)}, -1));
}

// The matrix maps the centres of pixels. A place beyond the outermost ones gives zeros.
void import_transform_image(Operation& op) {
  check_second_version(op);
  FlexMap options(op.custom_options());
  const Shape crop = {1, options.integer("output_height"), options.integer("output_width"), 1};
  const auto centers = [&](size_t axis) {
    Shape along(crop.size(), 1);
    along[axis] = -1;
    Value* steps = cast(op, counting(op, list_of(op, {crop[axis]})), DType::f32);
    return expand(op, reshape(op, with_number(op, BinaryFunction::add, steps, 0.5), along),
                  list_of(op, crop));
  };
  Value* image = op.floats(0);
  Value* places = transformed(op, concat(op, {centers(2), centers(1)}, 3), op.floats(1));
  Value* sizes =
      cast(op, concat(op, {size_of(op, image, 2), size_of(op, image, 1)}, 0), DType::f32);
  Value* half = with_number(op, BinaryFunction::multiply, sizes, 0.5);
  Value* from_middle = minus(op, places, half);
  Value* margin = minus(op, half, absolute(op, from_middle));
  Value* is_outside =
      with_number(op, BinaryFunction::less, reduce(op, ops::Accumulation::min, margin, {3}), 0.5);
  using Spec = ops::GridSampleSpec;
  Value* samples = op.add(grid_sample_op({Spec::Filter::linear, Spec::Outside::border, false}),
                          {image, over(op, from_middle, half)});
  op.set(where(op, is_outside, scalar_like(op, image, 0), samples));
}

}  // namespace

std::vector<Operator> mediapipe_operators() {
  return {
      {"Convolution2DTransposeBias", import_transposed_convolution},
      {"Landmarks2TransformMatrix", import_landmarks_to_matrix},
      {"MaxPoolingWithArgmax2D", import_max_pool_with_index},
      {"MaxUnpooling2D", import_max_unpool},
      {"TransformLandmarks", import_transform_landmarks},
      {"TransformTensorBilinear", import_transform_image},
  };
}

}  // namespace lowbit::tflite
