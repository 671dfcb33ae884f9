// Elementwise functions of one input. The output may be the input's memory.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "kernels/dispatch.h"
#include "kernels/unary/unary.h"
#include "ops/elementwise/map.h"

namespace lowbit::ops {

/// unary.cpp has the formulas.
// clang-format off
enum class UnaryFunction : uint8_t {
  abs, negate, sign, round, floor, ceil,
  reciprocal, square, cube, sqrt, half_power,
  exp, expm1, log, log1p, erf,
  sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
  sigmoid, swish, hard_sigmoid, hard_swish, gelu, gelu_tanh,
  leaky_relu, thresholded_relu, elu, celu, softplus, softsign, mish, shrink,
};
// clang-format on

struct UnaryFormula {
  UnaryFunction function;
  float alpha = 1;
  float beta = 1;
};

/// Functions with no kernel, and types other than f32, are computed in f64 and converted as by a
/// cast. `type` is not a packed one.
ElementMap unary_map(UnaryFormula formula, DType type,
                     const kernels::Table& table = kernels::active());

/// The kernel for f32, or null if there is none.
kernels::FloatUnary* unary_kernel(UnaryFunction function,
                                  const kernels::Table& table = kernels::active());

/// The function that gives this power faster than `pow`, where there is one.
std::optional<UnaryFunction> power_function(double exponent);

/// The result for each value of a byte.
using ByteTable = std::array<uint8_t, 256>;

ElementMap look_up_map(const ByteTable& entries, const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
