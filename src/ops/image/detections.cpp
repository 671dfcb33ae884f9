#include "ops/image/detections.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/float_mode.h"
#include "ops/image/overlap.h"

namespace lowbit::ops {
namespace {

struct Detection {
  float score;
  uint32_t label;
  uint32_t box;
};

bool ranks_above(const Detection& a, const Detection& b) {
  return std::tie(b.score, a.label, a.box) < std::tie(a.score, b.label, b.box);
}

class Detector {
 public:
  Detector(const DetectionSpec& spec, size_t boxes, size_t stride, const Buffers& buffers)
      : spec_(spec),
        boxes_(boxes),
        classes_(static_cast<size_t>(spec.classes)),
        most_(static_cast<size_t>(spec.most_boxes)),
        stride_(stride),
        corners_(static_cast<const BoxCorners*>(buffers.inputs[0])),
        scores_(static_cast<const float*>(buffers.inputs[1]) + (stride - classes_)),
        outputs_(buffers.outputs),
        kept_(reinterpret_cast<Detection*>(buffers.workspace)),
        candidates_(kept_ + 2 * most_) {}

  /// Room for the kept boxes and one class's new ones, and then for all boxes or all classes.
  static size_t workspace(const DetectionSpec& spec, size_t boxes) {
    const size_t count = checked_add(2 * static_cast<size_t>(spec.most_boxes),
                                     std::max(boxes, static_cast<size_t>(spec.classes)));
    return checked_mul(count, sizeof(Detection));
  }

  void run() {
    const auto room = static_cast<size_t>(spec_.room());
    std::fill_n(static_cast<BoxCorners*>(outputs_[0]), room, BoxCorners{});
    for (void* list : outputs_.subspan(1, 2)) std::fill_n(static_cast<float*>(list), room, 0.0F);
    const size_t count = spec_.boxes_per_class ? detect_each_class() : detect_best_classes();
    *static_cast<float*>(outputs_[3]) = static_cast<float>(count);
  }

 private:
  // Writes the best boxes that no better one hides to `to`, and returns their number.
  template <typename Score>
  size_t suppress(const Score& score_of, uint32_t label, size_t limit, Detection* to) {
    Detection* end = candidates_;
    for (uint32_t box = 0; box < boxes_; ++box) {
      const float score = score_of(scores_ + box * stride_);
      if (score >= spec_.least_score) *end++ = {score, label, box};
    }
    const auto ranks_below = [](const Detection& a, const Detection& b) {
      return ranks_above(b, a);
    };
    std::make_heap(candidates_, end, ranks_below);
    size_t count = 0;
    while (end != candidates_ && count < limit) {
      std::pop_heap(candidates_, end--, ranks_below);
      const auto hides = [&](const Detection& better) {
        return overlap(corners_[better.box], corners_[end->box]) > spec_.overlap;
      };
      if (std::none_of(to, to + count, hides)) to[count++] = *end;
    }
    return count;
  }

  size_t detect_each_class() {
    const size_t limit = std::min(most_, static_cast<size_t>(*spec_.boxes_per_class));
    size_t count = 0;
    for (uint32_t label = 0; label < classes_; ++label) {
      count +=
          suppress([label](const float* row) { return row[label]; }, label, limit, kept_ + count);
      std::sort(kept_, kept_ + count, ranks_above);
      count = std::min(count, most_);
    }
    for (size_t i = 0; i < count; ++i) write(i, kept_[i]);
    return count;
  }

  size_t detect_best_classes() {
    const auto best = [this](const float* row) {
      float most = -HUGE_VALF;
      for (size_t label = 0; label < classes_; ++label) most = std::max(most, row[label]);
      return most;
    };
    const size_t count = suppress(best, 0, most_, kept_);
    const auto per_box = static_cast<size_t>(spec_.classes_per_box);
    for (size_t i = 0; i < count; ++i) {
      Detection* end = candidates_;
      for (uint32_t label = 0; label < classes_; ++label) {
        const float score = scores_[kept_[i].box * stride_ + label];
        if (!std::isnan(score)) *end++ = {score, label, kept_[i].box};
      }
      const size_t listed = std::min(per_box, static_cast<size_t>(end - candidates_));
      std::partial_sort(candidates_, candidates_ + listed, end, ranks_above);
      for (size_t j = 0; j < listed; ++j) write(i * per_box + j, candidates_[j]);
    }
    return count;
  }

  void write(size_t place, const Detection& detection) const {
    static_cast<BoxCorners*>(outputs_[0])[place] = corners_[detection.box];
    static_cast<float*>(outputs_[1])[place] = static_cast<float>(detection.label);
    static_cast<float*>(outputs_[2])[place] = detection.score;
  }

  const DetectionSpec& spec_;
  size_t boxes_;
  size_t classes_;
  size_t most_;
  size_t stride_;
  const BoxCorners* corners_;
  const float* scores_;  // Of the first class after the background.
  std::span<void* const> outputs_;
  Detection* kept_;
  Detection* candidates_;
};

}  // namespace

int64_t DetectionSpec::room() const {
  require(classes > 0 && classes <= INT32_MAX && most_boxes > 0 && classes_per_box > 0 &&
              boxes_per_class.value_or(1) > 0,
          "the numbers of classes and of detections must be positive");
  require(overlap >= 0 && overlap <= 1, "the overlap threshold is ", overlap,
          ", but must be from 0 to 1");
  return checked_mul(most_boxes, classes_per_box);
}

Step detections_step(const DetectionSpec& spec, const Shape& boxes, const Shape& scores) {
  require(scores.size() == 3 && scores[0] == 1 && boxes == Shape{1, scores[1], 4} &&
              scores[1] <= INT32_MAX,
          "boxes of shape ", boxes, " and scores of shape ", scores, " are not those of one image");
  require(scores[2] == spec.classes || scores[2] == spec.classes + 1, "scores of shape ", scores,
          " do not fit ", spec.classes, " classes");
  const auto count = static_cast<size_t>(scores[1]);
  return {.output_shape = {1, spec.room(), 4},
          .kernel = "detections/loop",
          .workspace = {.shared = Detector::workspace(spec, count)},
          .run = [spec, count, stride = static_cast<size_t>(scores[2])](const Buffers& buffers,
                                                                        Executor&) {
            const DefaultFloatMode mode;
            Detector(spec, count, stride, buffers).run();
          }};
}

}  // namespace lowbit::ops
