#include "ops/image/suppression.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ops/elementwise/cast.h"
#include "ops/image/overlap.h"

namespace lowbit::ops {
namespace {

BoxCorners box_at(const float* v, bool is_centered) {
  if (is_centered) return {v[1] - v[3] / 2, v[0] - v[2] / 2, v[1] + v[3] / 2, v[0] + v[2] / 2};
  return {std::min(v[0], v[2]), std::min(v[1], v[3]), std::max(v[0], v[2]), std::max(v[1], v[3])};
}

// Of equal scores the first wins, and a NaN is never selected.
std::vector<size_t> select(const float* boxes, std::span<const float> scores,
                           const Suppression& spec) {
  std::vector<size_t> heap;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (spec.least_score ? scores[i] > *spec.least_score : !std::isnan(scores[i])) {
      heap.push_back(i);
    }
  }
  const auto is_worse = [&](size_t a, size_t b) {
    return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
  };
  std::make_heap(heap.begin(), heap.end(), is_worse);
  std::vector<size_t> selected;
  std::vector<BoxCorners> kept;
  for (; !heap.empty() && std::ssize(kept) < spec.limit; heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end(), is_worse);
    const BoxCorners box = box_at(boxes + 4 * heap.back(), spec.is_centered);
    const auto hides = [&](const BoxCorners& better) {
      return overlap(better, box) > spec.overlap;
    };
    if (std::any_of(kept.begin(), kept.end(), hides)) continue;
    kept.push_back(box);
    selected.push_back(heap.back());
  }
  return selected;
}

}  // namespace

Tensor select_boxes(const Tensor& boxes, const Tensor& scores, const Suppression& spec) {
  const Shape& shape = scores.shape();
  require(shape.size() == 3 && boxes.shape() == Shape{shape[0], shape[2], 4}, "boxes of shape ",
          boxes.shape(), " do not fit scores of shape ", shape);
  require(spec.overlap >= 0 && spec.overlap <= 1, "the overlap threshold is ", spec.overlap,
          ", but must be from 0 to 1");
  const int64_t lists = shape[2] > 0 ? shape[0] * shape[1] : 0;
  std::vector<int64_t> selected;
  for (int64_t list = 0; list < lists; ++list) {
    const int64_t item = list / shape[1];
    const std::span list_scores(scores.data<float>() + list * shape[2],
                                static_cast<size_t>(shape[2]));
    const float* item_boxes = boxes.data<float>() + item * shape[2] * 4;
    for (const size_t box : select(item_boxes, list_scores, spec)) {
      selected.insert(selected.end(), {item, list % shape[1], static_cast<int64_t>(box)});
    }
  }
  return vector_tensor(selected).reshape({std::ssize(selected) / 3, 3});
}

}  // namespace lowbit::ops
