// Matrix products of the types that have no kernel: f64, and integers of 32 and 64 bits.
#pragma once

#include "ops/step.h"

namespace lowbit::ops {

/// [..., m, k] times [..., k, n], with the leading axes broadcast. Integers wrap around.
Step plain_matmul_step(DType type, const Shape& a, const Shape& b);

}  // namespace lowbit::ops
