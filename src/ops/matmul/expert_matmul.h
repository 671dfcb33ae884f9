// The product of a mixture of experts: each row is multiplied by the matrices that it selects.
#pragma once

#include <memory>
#include <optional>

#include "ops/step.h"

namespace lowbit::ops {

/// `weights` are [experts, outputs, inputs] with any strides, and `bias` is [experts, outputs]. All
/// is f64, or all is f32 but for weights of f16 or bf16. The step takes [rows, inputs] and s64
/// [rows, selections], and gives [rows, selections, outputs]. `run` throws if a selection is out of
/// range, before it writes anything.
std::unique_ptr<Prepared> prepare_expert_matmul(const Tensor& weights,
                                                const std::optional<Tensor>& bias);

}  // namespace lowbit::ops
