// Non-maximum suppression: keeping the best of the boxes that overlap.
#pragma once

#include <optional>

#include "lowbit/tensor.h"

namespace lowbit::ops {

struct Suppression {
  bool is_centered;  ///< A box is its centre and its sizes, not two corners.
  int64_t limit;     ///< The most boxes for each class of each item.
  float overlap;     ///< A box is dropped if its intersection over union with a kept one is more.
  std::optional<float> least_score;
};

/// Takes f32 boxes [items, boxes, 4] and scores [items, classes, boxes]. Gives an s64 row of item,
/// class and box for each box that is kept.
Tensor select_boxes(const Tensor& boxes, const Tensor& scores, const Suppression& spec);

}  // namespace lowbit::ops
