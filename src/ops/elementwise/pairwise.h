// Elementwise functions of two inputs other than plain arithmetic, and choosing between two inputs.
// They broadcast, and the output may be the memory of an input of its type and size.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

enum class PairFunction : uint8_t {
  // These give booleans.
  equal,
  less,
  less_or_equal,
  unordered,  ///< Either is NaN.
  // These give the type of the first input.
  minimum,  ///< NaN if either is; -0 is below +0.
  maximum,
  prelu,
  power,        ///< The one function whose inputs may differ in type.
  remainder,    ///< With the sign of the dividend.
  modulo,       ///< With the sign of the divisor.
  bitwise_and,  ///< This and the next four take no floats.
  bitwise_or,
  bitwise_xor,
  shift_left,
  shift_right,
};

constexpr bool is_comparison(PairFunction function) { return function <= PairFunction::unordered; }

std::unique_ptr<Prepared> prepare_pairwise(PairFunction function, DType a, DType b,
                                           const kernels::Table& table = kernels::active());

/// The inputs are booleans, the elements for true, and those for false.
std::unique_ptr<Prepared> prepare_select(DType type,
                                         const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
