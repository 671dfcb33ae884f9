// Copies that treat each position of a sequence in its own way. A step throws if a length or an
// index is out of range, before it writes anything.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// Keeps a diagonal of each matrix and what is above it, or below it, and clears the rest.
Step triangle_step(DType type, const Shape& shape, int64_t diagonal, bool is_upper);

/// Reverses the start of each sequence. The first two axes are the batch and time, in either order.
/// The second input holds the s64 lengths.
Step reverse_sequences_step(DType type, const Shape& shape, const Shape& lengths_shape,
                            bool batch_leads);

/// The inputs are the cache, which may be the output's memory, the update, and optionally the s64
/// position at which each item of the batch is written.
Step cache_update_step(DType type, std::span<const Shape> shapes, int64_t sequence_axis,
                       bool is_circular);

}  // namespace lowbit::ops
