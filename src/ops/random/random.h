// Steps that draw random numbers. An element depends only on its index, on the stream and on the
// `Draw` of the step's buffers, so neither the back end nor the threads can change it.
#pragma once

#include <optional>

#include "ops/step.h"

namespace lowbit::ops {

struct RandomStream {
  std::optional<float> seed;  ///< The node's own. Nodes with equal ones draw equal numbers.
  uint32_t number;            ///< Tells apart the nodes that use the session's seed.
};

/// `offset + scale * x`, where `x` is standard normal, or else uniform in [0, 1).
struct Distribution {
  bool is_normal;
  double offset;
  double scale;
};

/// `type` is f32 or f64. The step reads no input.
Step random_step(DType type, const Shape& shape, Distribution distribution, RandomStream stream);

/// The input is [batch, classes] of f32 or f64 logits, and the output [batch, samples] of s64. A
/// class whose logit is not finite is never drawn, and `run` throws if a row has no other.
Step multinomial_step(DType type, const Shape& logits, int64_t samples, RandomStream stream);

}  // namespace lowbit::ops
