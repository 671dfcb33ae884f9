// Steps that only copy elements, of any type but the packed ones. They have nothing to prepare.
// The output must not overlap an input.
#pragma once

#include <span>

#include "ops/copy/copying.h"

namespace lowbit::ops {

Step concat_step(DType type, std::span<const Shape> inputs, int64_t axis);

Shape gathered_shape(Shape data, const Shape& indices, int64_t axis);

/// The inputs are the data and the s32 or s64 indices, of which negative ones count from the end.
/// `run` throws if an index is out of range, before it writes anything.
Step gather_step(DType type, const Shape& data, DType index_type, const Shape& indices,
                 int64_t axis);

/// `ranges` lie inside `input`, each on another axis.
Step slice_step(DType type, const Shape& input, std::span<const AxisRange> ranges);

/// Lays `repeats[i]` copies of the input side by side along each axis `i`.
Step repeat_step(DType type, const Shape& input, const Shape& repeats);

/// A new vector of `count` copies of a vector.
Tensor repeat_vector(const Tensor& vector, int64_t count);

/// Reads no input.
Step fill_step(DType type, Shape shape, Fill fill);

}  // namespace lowbit::ops
