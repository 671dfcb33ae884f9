// Elementwise functions of one input, and conversions of type.
#include "import/onnx/operators/operators.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

using ops::UnaryFormula;
using enum ops::UnaryFunction;

void import_unary(Import& import, UnaryFormula formula) {
  import.emit(unary_op(formula), {import.input(0)});
}

UnaryFormula read_gelu(Import& import) {
  const std::string form = import.attributes.find<std::string>("approximate").value_or("none");
  require(form == "none" || form == "tanh", "the approximation \"", form, "\" is unknown");
  return {form == "none" ? gelu : gelu_tanh};
}

UnaryFormula read_leaky_relu(Import& import) {
  return {leaky_relu, import.attributes.real("alpha", 0.01F)};
}

void import_gated_unit(Import& import, UnaryFormula gate) {
  import.set_output(
      0, apply_fitting(import, ops::BinaryFunction::multiply, apply(import, gate, import.input(0)),
                       import.input(1), "the second input", Fit::exact));
}

void import_qlinear_unary(Import& import, UnaryFormula formula) {
  quantize_output(import, apply(import, formula, dequantized_input(import, 0)), 3);
}

void import_abs(Import& import) { import.set_output(0, absolute(import, import.input(0))); }
void import_neg(Import& import) { import.set_output(0, negated(import, import.input(0))); }
void import_gelu(Import& import) { import_unary(import, read_gelu(import)); }
void import_hard_swish(Import& import) { import_unary(import, {hard_swish, 1.0F / 6, 0.5F}); }
void import_leaky_relu(Import& import) { import_unary(import, read_leaky_relu(import)); }

void import_celu(Import& import) {
  import_unary(import, {celu, import.attributes.real("alpha", 1)});
}

void import_elu(Import& import) { import_unary(import, {elu, import.attributes.real("alpha", 1)}); }

void import_hard_sigmoid(Import& import) {
  import_unary(import, {hard_sigmoid, import.attributes.real("alpha", 0.2F),
                        import.attributes.real("beta", 0.5F)});
}

void import_selu(Import& import) {
  import_unary(import, {elu, import.attributes.real("alpha", 1.67326319F),
                        import.attributes.real("gamma", 1.05070102F)});
}

void import_shrink(Import& import) {
  import_unary(import,
               {shrink, import.attributes.real("lambd", 0.5F), import.attributes.real("bias", 0)});
}

void import_swish(Import& import) {
  import_unary(import, {swish, import.attributes.real("alpha", 1)});
}

void import_thresholded_relu(Import& import) {
  import_unary(import, {thresholded_relu, import.attributes.real("alpha", 1)});
}

void import_geglu(Import& import) { import_gated_unit(import, read_gelu(import)); }

void import_swiglu(Import& import) {
  import_gated_unit(import, {swish, import.attributes.real("alpha", 1)});
}

void import_qlinear_sigmoid(Import& import) { import_qlinear_unary(import, {sigmoid}); }

void import_qlinear_leaky_relu(Import& import) {
  import_qlinear_unary(import, read_leaky_relu(import));
}

void import_clip(Import& import) {
  Value* data = import.input(0);
  const auto limit = [&](std::string_view name, size_t input) -> Value* {
    if (import.opset() >= 11) return import.optional_input(input);
    const std::optional<float> value = import.attributes.find<float>(name);
    return value ? scalar_like(import, data, *value) : nullptr;
  };
  import.emit(clip_op(), {data, limit("min", 1), limit("max", 2)});
}

void import_relu(Import& import) {
  import.emit(clip_op(), {import.input(0), scalar_like(import, import.input(0), 0)});
}

void import_conversion(Import& import, DType type) {
  const MinifloatRounding rounding = {import.attributes.flag("saturate", true),
                                      import.attributes.choice<MinifloatRounding::Direction>(
                                          "round_mode", {"up", "down", "nearest"})};
  // Converters to f16 leave casts between equal types behind, which do not ask for a rounding.
  Value* input = import.input(0);
  if (input->type.dtype != type) input = import.widen(input);
  import.set_output(
      0, input->type.dtype == type ? input : import.add(cast_op(type, rounding), {input}));
}

DType read_target(Import& import) { return dtype_from_onnx(import.attributes.get<int64_t>("to")); }

void import_cast(Import& import) { import_conversion(import, read_target(import)); }
void import_cast_like(Import& import) { import_conversion(import, import.input(1)->type.dtype); }

void import_bit_cast(Import& import) {
  import.emit(bit_cast_op(read_target(import)), {import.input(0)});
}

template <ops::UnaryFunction Function>
void import_function(Import& import) {
  import_unary(import, {Function});
}

}  // namespace

std::vector<Operator> unary_operators() {
  return {
      {"", "Abs", import_abs},
      {"", "Acos", import_function<acos>},
      {"", "Acosh", import_function<acosh>},
      {"", "Asin", import_function<asin>},
      {"", "Asinh", import_function<asinh>},
      {"", "Atan", import_function<atan>},
      {"", "Atanh", import_function<atanh>},
      {"", "BitCast", import_bit_cast, Inputs::as_stored},
      {"", "Cast", import_cast, Inputs::as_stored},
      {"", "CastLike", import_cast_like, Inputs::as_stored},
      {"", "Ceil", import_function<ceil>},
      {"", "Celu", import_celu},
      {"", "Clip", import_clip},
      {"", "Cos", import_function<cos>},
      {"", "Cosh", import_function<cosh>},
      {"", "Elu", import_elu},
      {"", "Erf", import_function<erf>},
      {"", "Exp", import_function<exp>},
      {"", "Expm1", import_function<expm1>},
      {"", "Floor", import_function<floor>},
      {"", "GeGLU", import_geglu},
      {"", "Gelu", import_gelu},
      {"", "HardSigmoid", import_hard_sigmoid},
      {"", "HardSwish", import_hard_swish},
      {"", "LeakyRelu", import_leaky_relu},
      {"", "Log", import_function<log>},
      {"", "Log1p", import_function<log1p>},
      {"", "Mish", import_function<mish>},
      {"", "Neg", import_neg},
      {"", "Reciprocal", import_function<reciprocal>},
      {"", "Relu", import_relu},
      {"", "Round", import_function<round>},
      {"", "Selu", import_selu},
      {"", "Shrink", import_shrink},
      {"", "Sigmoid", import_function<sigmoid>},
      {"", "Sign", import_function<sign>},
      {"", "Sin", import_function<sin>},
      {"", "Sinh", import_function<sinh>},
      {"", "Softplus", import_function<softplus>},
      {"", "Softsign", import_function<softsign>},
      {"", "Sqrt", import_function<sqrt>},
      {"", "SwiGLU", import_swiglu},
      {"", "Swish", import_swish},
      {"", "Tan", import_function<tan>},
      {"", "Tanh", import_function<tanh>},
      {"", "ThresholdedRelu", import_thresholded_relu},
      {kMicrosoft, "QLinearLeakyRelu", import_qlinear_leaky_relu},
      {kMicrosoft, "QLinearSigmoid", import_qlinear_sigmoid},
  };
}

}  // namespace lowbit::onnx
