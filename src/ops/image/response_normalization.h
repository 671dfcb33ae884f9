// Local response normalisation: each element is divided by a power of the sum of squares of its
// neighbouring channels.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// The divisor is `(bias + alpha / size * sum) ^ beta`.
struct ResponseSpec {
  int64_t size;  ///< How many channels a sum takes; at least 1.
  float alpha;
  float beta;
  float bias;
};

/// For f32 or f64, with the channels along `axis`. The output must not overlap the input.
Step response_normalization_step(const ResponseSpec& spec, DType type, const Shape& shape,
                                 size_t axis);

}  // namespace lowbit::ops
