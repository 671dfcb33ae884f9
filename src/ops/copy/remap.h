// Copies in which each axis chooses its source indices alone: padding, cropping, nearest resizing.
#pragma once

#include <functional>

#include "ops/copy/copying.h"

namespace lowbit::ops {

/// The source of an index that takes the fill value.
inline constexpr int64_t kFilled = -1;

/// The input's index, or `kFilled`, for an index of the output along an axis.
using SourceIndex = std::function<int64_t(size_t axis, int64_t index)>;

/// Reflects an index back onto an axis of at least two cells. The mirrors stand just outside the
/// end cells if those repeat, and otherwise on them.
inline int64_t reflect_index(int64_t index, int64_t length, bool repeats_ends) {
  const int64_t period = 2 * (repeats_ends ? length : length - 1);
  const int64_t phase = (index % period + period) % period;
  return phase < length ? phase : period - phase - (repeats_ends ? 1 : 0);
}

/// `source` is not kept.
Step remap_step(DType type, const Shape& input, const Shape& output, const SourceIndex& source,
                Fill fill = {});

}  // namespace lowbit::ops
