// Running the operators that make a step straight from their shapes.
#pragma once

#include <functional>

#include "support/harness.h"

namespace lowbit::test {

using StepFunction = std::function<ops::Step(std::span<const Shape>, const kernels::Table&)>;

/// As `run_everywhere`.
Tensor run_step(const StepFunction& function, const std::vector<Tensor>& inputs, DType output);

}  // namespace lowbit::test
