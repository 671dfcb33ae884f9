// Timing a prepared operator on one thread.
#pragma once

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "backends.h"
#include "ops/step.h"

namespace lowbit::bench {

/// f32 and f16 elements lie between -1 and 1. The bytes of other types stay below `byte_limit`.
Tensor random_tensor(std::mt19937& random, DType type, const Shape& shape,
                     unsigned byte_limit = 256);

using Prepare = std::function<std::unique_ptr<ops::Prepared>(const kernels::Table&)>;

/// Registers the operator's `run` on seeded random inputs of these shapes, as `add_case` does. The
/// inputs and the output have one element type.
void add_step_case(const std::string& name, DType type, const std::vector<Shape>& shapes,
                   const Prepare& prepare);

}  // namespace lowbit::bench
