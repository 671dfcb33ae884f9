// Tensors that a few numbers describe.
#pragma once

#include "ops/copy/copying.h"

namespace lowbit::ops {

/// From `start` up to but without `limit`, in f64 and in s64. `delta` must not be zero.
Tensor real_range(double start, double limit, double delta);
Tensor integer_range(int64_t start, int64_t limit, int64_t delta);

/// A matrix of zeros, with `one` on the diagonal that is `offset` above the main one.
Step diagonal_step(DType type, const Shape& shape, int64_t offset, Fill one);

/// `shape` is the output's, and the s64 input lacks its `axis`. An index out of range sets nothing.
Step one_hot_step(DType type, const Shape& shape, size_t axis, Fill off, Fill on);

}  // namespace lowbit::ops
