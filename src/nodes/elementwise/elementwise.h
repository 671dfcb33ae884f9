// Operators that treat each element alone. Those of several inputs broadcast as NumPy does.
#pragma once

#include "nodes/checks.h"
#include "nodes/elementwise/expression.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"

namespace lowbit::nodes {

NewOp cast_op(DType type, MinifloatRounding rounding = {});
/// Adds no node if `value` has that type already.
Value* cast(Builder& g, Value* value, DType type);
NewOp bit_cast_op(DType type);

NewOp unary_op(ops::UnaryFormula formula);
Value* apply(Builder& g, ops::UnaryFormula formula, Value* input);
/// Both take any type of number.
Value* absolute(Builder& g, Value* x);
Value* negated(Builder& g, Value* x);
/// If `node` computes some `f(x)`, the one function that gives `x * f(x)`, where there is one.
std::optional<ops::UnaryFormula> gated_formula(const Node* node);

/// Maps 8-bit integers through a table. Its node needs an encoding on both edges. Entry `i` is the
/// stored result, of type `output`, for the `i`-th least input.
NewOp look_up_op(const ops::ByteTable& results, DType output);

/// Its inputs are the data, and perhaps the minimum and the maximum.
NewOp clip_op();
/// Absent unless `node` is such a clip, of floats or of encoded integers, with constant limits.
std::optional<ops::Bounds> clamp_bounds(const Node& node);

Value* apply(Builder& g, ops::BinaryFunction function, Value* a, Value* b);
Value* where(Builder& g, Value* condition, Value* if_true, Value* if_false);

/// What an operator allows of a second operand beyond broadcasting.
enum class Fit : uint8_t {
  within,  ///< It must not enlarge the first.
  exact,   ///< It must have the shape of the first.
};

/// As `apply`, but `b` must fit `a`; `role` names it in the error. Returns `a` if `b` is null.
Value* apply_fitting(Builder& g, ops::BinaryFunction function, Value* a, Value* b, const char* role,
                     Fit fit = Fit::within);

/// Whether the node comes from `apply_fitting`, with shapes that cannot be checked before a run.
bool has_unchecked_fit(const Node& node);

/// The sum of two floats, or of two quantized values.
std::unique_ptr<ops::Prepared> prepare_add(const ops::QuantizedBinarySpec& spec);
/// If `node` is a sum, the clamp that follows it.
std::optional<ops::Bounds> sum_bounds(const Node& node);

/// Its inputs are the expression's.
std::unique_ptr<Op> expression_op(Expression expression, TensorType output);

/// Its one input is the data.
std::unique_ptr<Op> channel_affine_op(ChannelMap map);
/// Its inputs are channels-last f32 data, and then the scale, bias, mean and variance.
NewOp batch_normalization_op(float epsilon);

}  // namespace lowbit::nodes
