// Elementwise functions of two inputs or more.
#include <cmath>

#include "import/onnx/operators/operators.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

using ops::BinaryFunction;
using enum BinaryFunction;

template <BinaryFunction Function>
void import_qlinear_binary(Import& import) {
  Value* a = dequantized_input(import, 0);
  Value* b = dequantized_input(import, 3);
  quantize_output(import, apply(import, Function, a, b), 6);
}

void check_booleans(const Value* input, std::string_view role) {
  check_type(input, {DType::boolean}, role);
}

void check_integers(const Value* input, std::string_view role) {
  using enum DType;
  check_type(input, {u8, s8, u16, s16, u32, s32, u64, s64}, role);
}

using Check = void(const Value* input, std::string_view role);

template <BinaryFunction Function, Check* CheckType = check_numbers>
void import_binary(Import& import) {
  CheckType(import.input(0), "the first input");
  import.set_output(0, apply(import, Function, import.input(0), import.input(1)));
}

template <BinaryFunction Function>
void import_reversed_comparison(Import& import) {
  check_numbers(import.input(0), "the first input");
  import.set_output(0, apply(import, Function, import.input(1), import.input(0)));
}

void import_complement(Import& import, Check* check) {
  Value* input = import.input(0);
  check(input, "the input");
  Value* ones = cast(import, import.constant(ops::filled(DType::s64, {}, -1)), input->type.dtype);
  import.set_output(0, apply(import, bitwise_xor, input, ones));
}

/// Combines all inputs from left to right.
Value* combine_inputs(Import& import, BinaryFunction function) {
  check_numbers(import.input(0), "the first input");
  Value* result = import.input(0);
  for (size_t i = 1; i < import.input_count(); ++i) {
    check_same_type(import.input(0), import.input(i), text("input ", i));
    result = apply(import, function, result, import.input(i));
  }
  return result;
}

void import_not(Import& import) { import_complement(import, check_booleans); }
void import_bitwise_not(Import& import) { import_complement(import, check_integers); }

void import_bit_shift(Import& import) {
  const auto direction = import.attributes.get<std::string>("direction");
  require(direction == "LEFT" || direction == "RIGHT", "the direction \"", direction,
          "\" is neither LEFT nor RIGHT");
  direction == "LEFT" ? import_binary<shift_left, check_integers>(import)
                      : import_binary<shift_right, check_integers>(import);
}

void import_mod(Import& import) {
  import.attributes.flag("fmod") ? import_binary<remainder>(import) : import_binary<modulo>(import);
}

void import_pow(Import& import) {
  check_numbers(import.input(1), "the exponent");
  import_binary<power>(import);
}

// The input, which may be a float of any width, as one that can be compared.
Value* comparable_float(Import& import) {
  Value* x = import.widen(import.input(0));
  if (is_minifloat(x->type.dtype)) return cast(import, x, DType::f32);
  check_floats(x, "the input");
  return x;
}

void import_is_nan(Import& import) {
  Value* x = comparable_float(import);
  import.set_output(0, apply(import, unordered, x, x));
}

void import_is_inf(Import& import) {
  Value* x = comparable_float(import);
  // Nothing equals NaN.
  const auto is = [&](std::string_view flag, double infinity) {
    const double sought = import.attributes.flag(flag, true) ? infinity : NAN;
    return apply(import, equal, x, scalar_like(import, x, sought));
  };
  Value* negative = is("detect_negative", -HUGE_VAL);
  import.set_output(0, apply(import, bitwise_or, negative, is("detect_positive", HUGE_VAL)));
}

void import_where(Import& import) {
  import.set_output(0, where(import, import.input(0), import.input(1), import.input(2)),
                    /*typed_like=*/1);
}

// Choosing commutes with quantizing, so only bytes are chosen.
void import_qlinear_where(Import& import) {
  const auto choice = [&](size_t first) {
    return quantized_like(import, dequantized_input(import, first), 7, import.input(1));
  };
  Value* if_true = choice(1);
  import.set_output(0, where(import, import.input(0), if_true, choice(4)));
}

template <BinaryFunction Function>
void import_variadic(Import& import) {
  import.set_output(0, combine_inputs(import, Function));
}

void import_mean(Import& import) {
  Value* sum = combine_inputs(import, add);
  import.set_output(0, apply(import, divide, sum,
                             scalar_like(import, sum, static_cast<double>(import.input_count()))));
}

void check_nothing(const Value* /*input*/, std::string_view /*role*/) {}

}  // namespace

std::vector<Operator> binary_operators() {
  return {
      {"", "Add", import_binary<add>},
      {"", "And", import_binary<bitwise_and, check_booleans>},
      {"", "BitShift", import_bit_shift},
      {"", "BitwiseAnd", import_binary<bitwise_and, check_integers>},
      {"", "BitwiseNot", import_bitwise_not},
      {"", "BitwiseOr", import_binary<bitwise_or, check_integers>},
      {"", "BitwiseXor", import_binary<bitwise_xor, check_integers>},
      {"", "Div", import_binary<divide>},
      {"", "Equal", import_binary<equal, check_nothing>},
      {"", "Greater", import_reversed_comparison<less>},
      {"", "GreaterOrEqual", import_reversed_comparison<less_or_equal>},
      {"", "IsInf", import_is_inf, Inputs::as_stored},
      {"", "IsNaN", import_is_nan, Inputs::as_stored},
      {"", "Less", import_binary<less>},
      {"", "LessOrEqual", import_binary<less_or_equal>},
      {"", "Max", import_variadic<maximum>},
      {"", "Mean", import_mean},
      {"", "Min", import_variadic<minimum>},
      {"", "Mod", import_mod},
      {"", "Mul", import_binary<multiply>},
      {"", "Not", import_not},
      {"", "Or", import_binary<bitwise_or, check_booleans>},
      {"", "PRelu", import_binary<prelu>},
      {"", "Pow", import_pow, Inputs::mixed},
      {"", "Sub", import_binary<subtract>},
      {"", "Sum", import_variadic<add>},
      {"", "Where", import_where, Inputs::copied},
      {"", "Xor", import_binary<bitwise_xor, check_booleans>},
      {kMicrosoft, "QLinearAdd", import_qlinear_binary<add>},
      {kMicrosoft, "QLinearMul", import_qlinear_binary<multiply>},
      {kMicrosoft, "QLinearWhere", import_qlinear_where},
  };
}

}  // namespace lowbit::onnx
