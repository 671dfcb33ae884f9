// ONNX's LinearAttention in f32: a recurrence on one matrix of state for each head.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

struct LinearAttentionSpec {
  int64_t query_heads = 1;
  int64_t key_heads = 1;
  int64_t value_heads = 1;  ///< A multiple of `key_heads`; it or `query_heads` divides the other.
  float scale = 0;          ///< 0 stands for `1 / sqrt(key size)`.
  bool has_past = false;
  bool has_decay = false;
  bool has_rate = false;
  bool keeps_states = false;
};

struct LinearAttentionStep {
  Step step;
  std::vector<Shape> state_shapes;
};

/// The inputs are the queries, keys and values, then whichever there are of the past state, the
/// decay (as factors) and the rate. The outputs are the result, the last state, and perhaps all.
LinearAttentionStep linear_attention_step(const LinearAttentionSpec& spec,
                                          std::span<const Shape> inputs);

}  // namespace lowbit::ops
