// Matrix products of the types that have no kernel: f64, and integers of 32 and 64 bits.
#pragma once

#include <memory>
#include <optional>

#include "ops/step.h"

namespace lowbit::ops {

/// [..., m, k] times [..., k, n], with the leading axes broadcast. Integers wrap around.
Step fallback_matmul_step(DType type, const Shape& a, const Shape& b);

/// A matrix product of f64 with constant `weights`, which are `[outputs, inputs]`. The step takes
/// `[..., inputs]`, and adds the bias and its second input, if present.
std::unique_ptr<Prepared> prepare_fallback_layer(const Tensor& weights,
                                                 const std::optional<Tensor>& bias);

}  // namespace lowbit::ops
