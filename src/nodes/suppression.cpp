// NonMaxSuppression.
#include <algorithm>
#include <cmath>

#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

enum Input : size_t { kBoxes, kScores, kLimit, kOverlap, kLeastScore };

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }
};

// Intersection over union; zero for boxes without area.
float overlap(const Box& a, const Box& b) {
  const Box common{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                   std::min(a.right, b.right)};
  if (common.bottom <= common.top || common.right <= common.left) return 0;
  return common.area() / (a.area() + b.area() - common.area());
}

struct Thresholds {
  int64_t limit;
  float overlap;
  std::optional<float> least_score;
};

std::optional<float> real_of(const Tensor* scalar) {
  if (scalar == nullptr) return {};
  require(scalar->size() == 1, "a threshold has shape ", scalar->shape(),
          ", but must be one value");
  return static_cast<float>(scalar->item());
}

class NonMaxSuppression final : public ComputedOp {
 public:
  explicit NonMaxSuppression(bool is_centered) : is_centered_(is_centered) {}

  std::vector<TensorType> infer(const Node& /*node*/) const override {
    return {{DType::s64, Shape{kUnknown, 3}}};
  }

 private:
  Tensor compute(const Values& values) const override {
    const Shape& shape = values[kScores]->shape();
    require(shape.size() == 3 && values[kBoxes]->shape() == Shape{shape[0], shape[2], 4},
            "boxes of shape ", values[kBoxes]->shape(), " do not fit scores of shape ", shape);
    const Thresholds thresholds{values[kLimit] ? integer_of(*values[kLimit], "the limit") : 0,
                                real_of(values[kOverlap]).value_or(0),
                                real_of(values[kLeastScore])};
    require(thresholds.overlap >= 0 && thresholds.overlap <= 1, "the overlap threshold is ",
            thresholds.overlap, ", but must be from 0 to 1");
    const int64_t lists = shape[2] > 0 ? shape[0] * shape[1] : 0;
    Ints selected;
    for (int64_t list = 0; list < lists; ++list) {
      const int64_t item = list / shape[1];
      const std::span scores(values[kScores]->data<float>() + list * shape[2],
                             static_cast<size_t>(shape[2]));
      const float* boxes = values[kBoxes]->data<float>() + item * shape[2] * 4;
      for (const size_t box : select(boxes, scores, thresholds)) {
        selected.insert(selected.end(), {item, list % shape[1], static_cast<int64_t>(box)});
      }
    }
    return ops::vector_tensor(selected).reshape({std::ssize(selected) / 3, 3});
  }

  Box box_at(const float* v) const {
    if (is_centered_) return {v[1] - v[3] / 2, v[0] - v[2] / 2, v[1] + v[3] / 2, v[0] + v[2] / 2};
    return {std::min(v[0], v[2]), std::min(v[1], v[3]), std::max(v[0], v[2]), std::max(v[1], v[3])};
  }

  // Of equal scores the first wins, and a NaN is never selected.
  std::vector<size_t> select(const float* boxes, std::span<const float> scores,
                             const Thresholds& thresholds) const {
    std::vector<size_t> heap;
    for (size_t i = 0; i < scores.size(); ++i) {
      if (thresholds.least_score ? scores[i] > *thresholds.least_score : !std::isnan(scores[i])) {
        heap.push_back(i);
      }
    }
    const auto is_worse = [&](size_t a, size_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    std::make_heap(heap.begin(), heap.end(), is_worse);
    std::vector<size_t> selected;
    std::vector<Box> kept;
    for (; !heap.empty() && std::ssize(kept) < thresholds.limit; heap.pop_back()) {
      std::pop_heap(heap.begin(), heap.end(), is_worse);
      const Box box = box_at(boxes + 4 * heap.back());
      const auto hides = [&](const Box& better) {
        return overlap(better, box) > thresholds.overlap;
      };
      if (std::any_of(kept.begin(), kept.end(), hides)) continue;
      kept.push_back(box);
      selected.push_back(heap.back());
    }
    return selected;
  }

  bool is_centered_;
};

}  // namespace

void import_non_max_suppression(Import& import) {
  const std::vector inputs = {import.input(kBoxes), import.input(kScores),
                              import.optional_input(kLimit), import.optional_input(kOverlap),
                              import.optional_input(kLeastScore)};
  check_type(inputs[kBoxes], {DType::f32}, "the boxes");
  check_type(inputs[kScores], {DType::f32}, "the scores");
  import.emit(import.make<NonMaxSuppression>(import.attributes.flag("center_point_box")), inputs);
}

}  // namespace lowbit::nodes
