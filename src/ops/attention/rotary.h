// Rotary position embedding in f32. The output may be the first input's memory.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

struct RotarySpec {
  int64_t heads = 0;          ///< Of an input of rank 3.
  int64_t rotated = 0;        ///< The leading channels of a head that turn; 0 for all.
  bool interleaved = false;   ///< Pairs are neighbours, not the same place in two halves.
  bool infers_heads = false;  ///< In place of `heads`: each is as wide as the angles can turn.
};

/// Turns the first `2 * pairs` channels of one head, in place.
void rotate_head(const float* cosines, const float* sines, size_t pairs, bool interleaved,
                 float* head);

/// The inputs are [batch, heads, sequence, size] or [batch, sequence, heads * size], and then the
/// cosines and the sines, each [batch or 1, sequence, rotated / 2].
Step rotary_step(const RotarySpec& spec, std::span<const Shape> inputs);

}  // namespace lowbit::ops
