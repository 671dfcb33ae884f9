// Finding the greatest or least elements along an axis, for floats and integers of 8 to 64 bits.
// The two zeros are equal. Outputs must not overlap the input, and indices are s64.
#pragma once

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

struct Ranking {
  DType type;
  int64_t axis;
  bool seeks_greatest = true;
  const kernels::Table& table = kernels::active();
};

/// The index of the first extreme, or of the last; the axis gets size 1. A NaN is the extreme.
Step extreme_index_step(const Ranking& ranking, bool takes_last, const Shape& shape);

/// 1 at the first extreme and 0 elsewhere. With `flattens`, all axes from `axis` on count as one.
Step extreme_mask_step(const Ranking& ranking, bool flattens, const Shape& shape);

/// Writes the first `k` elements in order, and to a second output their indices. Equal elements
/// keep their order, and NaN is above all numbers.
Step top_k_step(const Ranking& ranking, int64_t k, const Shape& shape);

}  // namespace lowbit::ops
