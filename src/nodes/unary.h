// Elementwise functions of one input.
#pragma once

#include "nodes/import.h"
#include "ops/elementwise/unary.h"

namespace lowbit::nodes {

NewOp unary_op(std::string label, ops::UnaryFormula formula);

/// Adds a node under the name of the operator being imported.
Value* apply(Import& import, ops::UnaryFormula formula, Value* input);

/// For any type of number.
Value* absolute(Import& import, Value* x);

/// Computes `g(x)`, and may know `x * g(x)` as one function.
struct Gates {
  virtual std::optional<ops::UnaryFormula> gated() const = 0;
};

/// Maps 8-bit integers through a table. Its node needs an encoding on both edges. Entry `i` is the
/// stored result, of type `output`, for the `i`-th least input.
NewOp look_up_op(std::string label, const ops::ByteTable& results, DType output);

}  // namespace lowbit::nodes
