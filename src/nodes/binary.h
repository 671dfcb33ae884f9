// Elementwise arithmetic.
#pragma once

#include "nodes/import.h"
#include "ops/elementwise/binary.h"

namespace lowbit::nodes {

Value* apply(Import& import, ops::BinaryFunction function, Value* a, Value* b);

/// What an operator allows of a second operand beyond broadcasting.
enum class Fit : uint8_t {
  within,  ///< It must not enlarge the first.
  exact,   ///< It must have the shape of the first.
};

/// As `apply`, but `b` must fit `a`; `role` names it in the error. Returns `a` if `b` is null.
Value* apply_fitting(Import& import, ops::BinaryFunction function, Value* a, Value* b,
                     const char* role, Fit fit = Fit::within);

/// Whether the node is one of `apply_fitting` that only a run can check.
bool has_unchecked_fit(const Node& node);

/// The sum of two floats, or of two quantized values.
std::unique_ptr<ops::Prepared> prepare_add(const ops::QuantizedBinarySpec& spec);

}  // namespace lowbit::nodes
