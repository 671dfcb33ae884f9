// Copies in which each axis chooses its source indices alone: padding, cropping, nearest resizing.
#pragma once

#include <functional>

#include "ops/copying.h"

namespace lowbit::ops {

/// The source of an index that takes the fill value.
inline constexpr int64_t kFilled = -1;

/// The input's index, or `kFilled`, for an index of the output along an axis.
using SourceIndex = std::function<int64_t(size_t axis, int64_t index)>;

/// `source` is not kept.
Step remap_step(DType type, const Shape& input, const Shape& output, const SourceIndex& source,
                Fill fill = {});

}  // namespace lowbit::ops
