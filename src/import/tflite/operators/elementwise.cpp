// Operators that treat each element alone.
#include <cmath>

#include "builder/terms.h"
#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

using Operands = Views::Operands;
using Formula1 = Value*(Operation& op, Value* x);
using Formula2 = Value*(Operation& op, Value* a, Value* b);

template <Formula1* Formula>
void import_unary(Operation& op) {
  const auto formula = [&](const Operands& x) { return Formula(op, x[0]); };
  op.set_real(op.views().elementwise(op, {op.real(0)}, false, formula));
}

template <Formula2* Formula, bool IsSum = false>
void import_binary(Operation& op) {
  const auto formula = [&](const Operands& x) { return Formula(op, x[0], x[1]); };
  op.set_real(op.views().elementwise(op, {op.real(0), op.real(1)}, IsSum, formula));
}

template <UnaryFunction Function>
Value* function(Operation& op, Value* x) {
  return apply(op, {Function}, x);
}

template <BinaryFunction Function>
Value* of_numbers(Operation& op, Value* a, Value* b) {
  check_numbers(a, "the first input");
  return apply(op, Function, a, b);
}

template <BinaryFunction Function>
Value* arithmetic(Operation& op, Value* a, Value* b) {
  constexpr int kActivation = 0;
  return op.activated(of_numbers<Function>(op, a, b), kActivation);
}

template <BinaryFunction Function>
Value* reversed(Operation& op, Value* a, Value* b) {
  return of_numbers<Function>(op, b, a);
}

template <BinaryFunction Function>
Value* of_bits(Operation& op, Value* a, Value* b) {
  using enum DType;
  check_type(a, {boolean, u8, s8, u16, s16, u32, s32, u64, s64}, "the first input");
  return apply(op, Function, a, b);
}

Value* logical_not(Operation& op, Value* x) {
  check_type(x, {DType::boolean}, "the input");
  return with_number(op, BinaryFunction::bitwise_xor, x, 1);
}

Value* equal(Operation& op, Value* a, Value* b) { return apply(op, BinaryFunction::equal, a, b); }
Value* not_equal(Operation& op, Value* a, Value* b) { return logical_not(op, equal(op, a, b)); }
Value* square(Operation& op, Value* x) { return of_numbers<BinaryFunction::multiply>(op, x, x); }
Value* magnitude(Operation& op, Value* x) { return absolute(op, x); }
Value* negative(Operation& op, Value* x) { return negated(op, x); }

Value* squared_difference(Operation& op, Value* a, Value* b) {
  return square(op, of_numbers<BinaryFunction::subtract>(op, a, b));
}

Value* inverse_root(Operation& op, Value* x) {
  return apply(op, {UnaryFunction::reciprocal}, apply(op, {UnaryFunction::sqrt}, x));
}

Value* floor_quotient(Operation& op, Value* a, Value* b) {
  if (is_float(a->type.dtype)) return apply(op, {UnaryFunction::floor}, over(op, a, b));
  return over(op, minus(op, a, of_numbers<BinaryFunction::modulo>(op, a, b)), b);
}

Value* arc_tangent(Operation& op, Value* y, Value* x) {
  check_floats(y, "the first input");
  return angle_of(op, y, x);
}

Value* relu(Operation& op, Value* x) { return clamped(op, x, 0, HUGE_VAL); }

template <int Low, int High>
Value* limited(Operation& op, Value* x) {
  return clamped(op, x, Low, High);
}

Value* leaky_relu(Operation& op, Value* x) {
  return apply(op, {UnaryFunction::leaky_relu, op.options.number<float>(0)}, x);
}

Value* hard_swish(Operation& op, Value* x) {
  return apply(op, {UnaryFunction::hard_swish, 1.0F / 6, 0.5F}, x);
}

Value* gelu(Operation& op, Value* x) {
  const bool is_approximate = op.options.flag(0);
  return apply(op, {is_approximate ? UnaryFunction::gelu_tanh : UnaryFunction::gelu}, x);
}

// The range is moved so that zero is one of its levels, and halves round up.
Value* fake_quantized(Operation& op, Value* x) {
  enum { kMin, kMax, kBits, kIsNarrow };
  const auto min = op.options.number<float>(kMin);
  const auto max = op.options.number<float>(kMax);
  const int64_t bits = op.options.integer(kBits);
  require(min < max && bits >= 2 && bits <= 16, "it cannot quantize ", double{min}, " to ",
          double{max}, " in ", bits, " bits");
  const auto steps = static_cast<float>((1 << bits) - (op.options.flag(kIsNarrow) ? 2 : 1));
  const float scale = (max - min) / steps;
  const float zero = std::floor(std::clamp(-min / scale, 0.0F, steps) + 0.5F);
  const float low = -zero * scale;
  using enum BinaryFunction;
  Value* shifted = with_number(op, subtract, clamped(op, x, low, (steps - zero) * scale), low);
  Value* level = with_number(op, add, with_number(op, multiply, shifted, 1 / scale), 0.5);
  Value* rounded = apply(op, {UnaryFunction::floor}, level);
  return with_number(op, add, with_number(op, multiply, rounded, scale), low);
}

// Order does not depend on the scale, so equal encodings need no floats.
template <BinaryFunction Function>
void import_extreme(Operation& op) {
  const std::optional<Encoding> output = op.output_info().encoding();
  if (!output || op.input_info(0).encoding() != output || op.input_info(1).encoding() != output) {
    return import_binary<of_numbers<Function>>(op);
  }
  op.set(apply(op, Function, op.stored(0), op.stored(1)));
}

void import_add_n(Operation& op) {
  Value* sum = op.real(0);
  for (size_t i = 1; i < op.input_count(); ++i) {
    sum = of_numbers<BinaryFunction::add>(op, sum, op.real(i));
  }
  op.set_real(sum);
}

// In the first version, a vector of conditions chooses along the first axis.
template <bool IsFirstVersion>
void import_select(Operation& op) {
  Value* condition = op.stored(0);
  if (IsFirstVersion && op.rank(0) == 1 && op.rank(1) > 1) {
    Ints shape(op.rank(1), 1);
    shape[0] = -1;
    condition = reshape(op, condition, shape);
  }
  op.set(where(op, condition, op.stored(1), op.stored(2)));
}

// Of complex numbers it keeps the real parts.
void import_cast(Operation& op) {
  Value* result = cast(op, op.stored(0), op.output_info().type);
  if (op.output_info().kind != Kind::complex) return op.set(result);
  Value* imaginary = op.slot(0).imaginary;
  op.set_slot(
      {result, imaginary ? imaginary : zeros(op, DType::f32, op.add(shape_op(), {result}))});
}

void import_bitcast(Operation& op) {
  const DType type = op.output_info().type;
  if (bit_width(type) != bit_width(op.stored(0)->type.dtype) || is_sub_byte(type)) {
    fail(ErrorCode::unsupported, "the two types must have the same size");
  }
  op.set(op.add(bit_cast_op(type), {op.stored(0)}));
}

Value* converted_input(Operation& op) {
  const TensorInfo& input = op.input_info(0);
  if (input.quantization) return dequantized(op, op.packed(0), *input.quantization);
  check_type(op.packed(0), {DType::f32, DType::f16, DType::bf16}, "an input without a scale");
  return op.real(0);
}

void import_dequantize(Operation& op) { op.set_real(converted_input(op)); }

void import_quantize(Operation& op) {
  const TensorInfo& output = op.output_info();
  if (is_float(output.type)) return import_dequantize(op);
  require(output.quantization.has_value(), "the output has no scale");
  op.set(quantized(op, converted_input(op), output.type, *output.quantization));
}

// Constants are made dense as they are read.
void import_densify(Operation& op) { op.set(op.packed(0)); }

}  // namespace

std::vector<Operator> elementwise_operators() {
  using B = BinaryFunction;
  using U = UnaryFunction;
  return {
      {"ABS", import_unary<magnitude>},
      {"ADD", import_binary<arithmetic<B::add>, true>},
      {"ADD_N", import_add_n},
      {"ATAN2", import_binary<arc_tangent>},
      {"BITCAST", import_bitcast},
      {"BITWISE_XOR", import_binary<of_bits<B::bitwise_xor>>},
      {"CAST", import_cast, Complex::taken},
      {"CEIL", import_unary<function<U::ceil>>},
      {"COS", import_unary<function<U::cos>>},
      {"DENSIFY", import_densify},
      {"DEQUANTIZE", import_dequantize},
      {"DIV", import_binary<arithmetic<B::divide>>},
      {"ELU", import_unary<function<U::elu>>},
      {"EQUAL", import_binary<equal>},
      {"EXP", import_unary<function<U::exp>>},
      {"FAKE_QUANT", import_unary<fake_quantized>},
      {"FLOOR", import_unary<function<U::floor>>},
      {"FLOOR_DIV", import_binary<floor_quotient>},
      {"FLOOR_MOD", import_binary<of_numbers<B::modulo>>},
      {"GELU", import_unary<gelu>},
      {"GREATER", import_binary<reversed<B::less>>},
      {"GREATER_EQUAL", import_binary<reversed<B::less_or_equal>>},
      {"HARD_SWISH", import_unary<hard_swish>},
      {"LEAKY_RELU", import_unary<leaky_relu>},
      {"LESS", import_binary<of_numbers<B::less>>},
      {"LESS_EQUAL", import_binary<of_numbers<B::less_or_equal>>},
      {"LOG", import_unary<function<U::log>>},
      {"LOGICAL_AND", import_binary<of_bits<B::bitwise_and>>},
      {"LOGICAL_NOT", import_unary<logical_not>},
      {"LOGICAL_OR", import_binary<of_bits<B::bitwise_or>>},
      {"LOGISTIC", import_unary<function<U::sigmoid>>},
      {"MAXIMUM", import_extreme<B::maximum>},
      {"MINIMUM", import_extreme<B::minimum>},
      {"MUL", import_binary<arithmetic<B::multiply>>},
      {"NEG", import_unary<negative>},
      {"NOT_EQUAL", import_binary<not_equal>},
      {"POW", import_binary<of_numbers<B::power>>},
      {"PRELU", import_binary<of_numbers<B::prelu>>},
      {"QUANTIZE", import_quantize},
      {"RELU", import_unary<relu>},
      {"RELU6", import_unary<limited<0, 6>>},
      {"RELU_0_TO_1", import_unary<limited<0, 1>>},
      {"RELU_N1_TO_1", import_unary<limited<-1, 1>>},
      {"RIGHT_SHIFT", import_binary<of_numbers<B::shift_right>>},
      {"ROUND", import_unary<function<U::round>>},
      {"RSQRT", import_unary<inverse_root>},
      {"SELECT", import_select<true>},
      {"SELECT_V2", import_select<false>},
      {"SIGN", import_unary<function<U::sign>>},
      {"SIN", import_unary<function<U::sin>>},
      {"SQRT", import_unary<function<U::sqrt>>},
      {"SQUARE", import_unary<square>},
      {"SQUARED_DIFFERENCE", import_binary<squared_difference>},
      {"SUB", import_binary<arithmetic<B::subtract>>},
      {"TANH", import_unary<function<U::tanh>>},
  };
}

}  // namespace lowbit::tflite
