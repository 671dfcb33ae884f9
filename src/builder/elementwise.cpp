// Functions that treat each element alone.
#include "builder/call.h"

namespace lowbit {
namespace builder {
namespace {

using ops::BinaryFunction;
using ops::UnaryFunction;

struct UnaryForm {
  const char* label;
  ops::UnaryFormula formula = {};  // For those that are one node.
};

// In the order of `UnaryOp`.
constexpr auto kUnaryForms = std::to_array<UnaryForm>({
    {"Abs"},
    {"Neg"},
    {"Sign", {UnaryFunction::sign}},
    {"Round", {UnaryFunction::round}},
    {"Floor", {UnaryFunction::floor}},
    {"Ceil", {UnaryFunction::ceil}},
    {"Reciprocal", {UnaryFunction::reciprocal}},
    {"Square"},
    {"Sqrt", {UnaryFunction::sqrt}},
    {"ReciprocalSqrt"},
    {"CubeRoot"},
    {"Exp", {UnaryFunction::exp}},
    {"Log", {UnaryFunction::log}},
    {"Erf", {UnaryFunction::erf}},
    {"Sin", {UnaryFunction::sin}},
    {"Cos", {UnaryFunction::cos}},
    {"Tanh", {UnaryFunction::tanh}},
    {"Sigmoid", {UnaryFunction::sigmoid}},
    {"Swish", {UnaryFunction::swish}},
    {"Gelu", {UnaryFunction::gelu}},
    {"Gelu", {UnaryFunction::gelu_tanh}},
    {"HardSigmoid", {UnaryFunction::hard_sigmoid, 1.0F / 6, 0.5F}},
    {"HardSwish", {UnaryFunction::hard_swish, 1.0F / 6, 0.5F}},
    {"Relu"},
    {"LeakyRelu", {UnaryFunction::leaky_relu, 0.01F}},
    {"Elu", {UnaryFunction::elu}},
    {"Softplus", {UnaryFunction::softplus}},
    {"Mish", {UnaryFunction::mish}},
    {"BitwiseNot"},
});
static_assert(kUnaryForms.size() == static_cast<size_t>(UnaryOp::bitwise_not) + 1);

struct BinaryForm {
  const char* label;
  BinaryFunction function = {};
};

// In the order of `BinaryOp`.
constexpr auto kBinaryForms = std::to_array<BinaryForm>({
    {"Add", BinaryFunction::add},
    {"Sub", BinaryFunction::subtract},
    {"Mul", BinaryFunction::multiply},
    {"Div", BinaryFunction::divide},
    {"Min", BinaryFunction::minimum},
    {"Max", BinaryFunction::maximum},
    {"Pow", BinaryFunction::power},
    {"SquaredDifference"},
    {"PRelu", BinaryFunction::prelu},
    {"Mod", BinaryFunction::remainder},
    {"CopySign"},
    {"Atan2"},
    {"BitwiseAnd", BinaryFunction::bitwise_and},
    {"BitwiseOr", BinaryFunction::bitwise_or},
    {"BitwiseXor", BinaryFunction::bitwise_xor},
    {"BitShift", BinaryFunction::shift_left},
    {"BitShift", BinaryFunction::shift_right},
    {"Equal", BinaryFunction::equal},
    {"Less", BinaryFunction::less},
    {"LessOrEqual", BinaryFunction::less_or_equal},
    {"Greater", BinaryFunction::less},
    {"GreaterOrEqual", BinaryFunction::less_or_equal},
});
static_assert(kBinaryForms.size() == static_cast<size_t>(BinaryOp::greater_or_equal) + 1);

void check_bits(Term x) {
  require(!is_float(x->type.dtype), "an input is real, but must be of integers or booleans");
}

Term with_sign_of(Call& g, Term magnitude, Term sign) {
  nodes::check_floats(magnitude, "the first input");
  nodes::check_same_type(magnitude, sign, "the second input");
  const DType bits = sign->type.dtype == DType::f64 ? DType::s64 : DType::s32;
  Term is_negative =
      terms::with_number(g, BinaryFunction::less, g.add(nodes::bit_cast_op(bits), {sign}), 0);
  Term size = nodes::absolute(g, magnitude);
  return nodes::where(g, is_negative, nodes::negated(g, size), size);
}

// In f32, a third is too far from one for the roots of large numbers.
Term cube_root(Call& g, Term x) {
  nodes::check_floats(x, "the input");
  Term size = nodes::cast(g, nodes::absolute(g, x), DType::f64);
  Term root = terms::with_number(g, BinaryFunction::power, size, 1.0 / 3);
  return with_sign_of(g, nodes::cast(g, root, x->type.dtype), x);
}

Term unary_of(Call& g, UnaryOp function, ops::UnaryFormula formula, Term x) {
  if (function == UnaryOp::bitwise_not) {
    check_bits(x);
    Term ones = nodes::cast(g, g.constant(ops::filled(DType::s64, {}, -1)), x->type.dtype);
    return nodes::apply(g, BinaryFunction::bitwise_xor, x, ones);
  }
  nodes::check_numbers(x, "the input");
  switch (function) {
    case UnaryOp::abs:
      return nodes::absolute(g, x);
    case UnaryOp::negate:
      return nodes::negated(g, x);
    case UnaryOp::square:
      return terms::times(g, x, x);
    case UnaryOp::reciprocal_sqrt:
      return nodes::apply(g, {UnaryFunction::reciprocal},
                          nodes::apply(g, {UnaryFunction::sqrt}, x));
    case UnaryOp::cube_root:
      return cube_root(g, x);
    case UnaryOp::relu:
      return g.add(nodes::clip_op(), {x, nodes::scalar_like(g, x, 0)});
    default:
      return g.add(named(g.origin().op, nodes::unary_op(formula)), {x});
  }
}

Term binary_of(Call& g, BinaryOp function, BinaryFunction plain, Term a, Term b) {
  const bool is_logical = function >= BinaryOp::bitwise_and && function <= BinaryOp::bitwise_xor;
  if (is_logical || function == BinaryOp::shift_left || function == BinaryOp::shift_right) {
    check_bits(a);
  }
  if (!is_logical && function != BinaryOp::equal) {
    nodes::check_numbers(a, "the first input");
    nodes::check_numbers(b, "the second input");
  }
  switch (function) {
    case BinaryOp::squared_difference: {
      Term difference = terms::minus(g, a, b);
      return terms::times(g, difference, difference);
    }
    case BinaryOp::copy_sign:
      return with_sign_of(g, a, b);
    case BinaryOp::atan2:
      nodes::check_floats(a, "the first input");
      return terms::angle_of(g, a, b);
    case BinaryOp::greater:
    case BinaryOp::greater_or_equal:
      nodes::check_same_type(a, b, "the second input");
      return nodes::apply(g, plain, b, a);
    default:
      return nodes::apply(g, plain, a, b);
  }
}

}  // namespace
}  // namespace builder

Value GraphBuilder::unary(UnaryOp function, Value x, const UnaryOptions& options) {
  const auto index = static_cast<size_t>(function);
  require(index < builder::kUnaryForms.size(), "there is no unary function ", index);
  return state_->call(builder::kUnaryForms[index].label, [&](builder::Call& g) {
    require(!options.alpha || function == UnaryOp::leaky_relu || function == UnaryOp::elu,
            "the function takes no alpha");
    ops::UnaryFormula formula = builder::kUnaryForms[index].formula;
    formula.alpha = options.alpha.value_or(formula.alpha);
    return g.finish(builder::unary_of(g, function, formula, g.real(x)), x, options.result);
  });
}

Value GraphBuilder::binary(BinaryOp function, Value a, Value b, const ResultOptions& result) {
  const auto index = static_cast<size_t>(function);
  require(index < builder::kBinaryForms.size(), "there is no binary function ", index);
  const builder::BinaryForm& form = builder::kBinaryForms[index];
  return state_->call(form.label, [&](builder::Call& g) {
    builder::Term first = g.real(a, "the first input");
    builder::Term second = g.real(b, "the second input");
    return g.finish(builder::binary_of(g, function, form.function, first, second), a, result);
  });
}

Value GraphBuilder::clamp(Value x, const ResultOptions& result) {
  return state_->call("Clip", [&](builder::Call& g) { return g.finish(g.real(x), x, result); });
}

Value GraphBuilder::where(Value condition, Value if_true, Value if_false) {
  return state_->call("Where", [&](builder::Call& g) {
    const builder::Terms choices = g.movable({if_true, if_false});
    return g.finish_moved(
        nodes::where(g, g.real(condition, "the condition"), choices[0], choices[1]),
        {if_true, if_false});
  });
}

}  // namespace lowbit
