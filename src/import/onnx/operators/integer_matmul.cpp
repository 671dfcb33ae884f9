// Matrix products of integers.
#include "import/onnx/formula.h"
#include "import/onnx/operators/ort_operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::onnx {
namespace {

std::vector<Value*> integer_operands(Value* data, Value* weights) {
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = data;
  inputs[Product::kWeights] = weights;
  check_type(data, {DType::u8, DType::s8}, "the input");
  check_type(weights, {DType::u8, DType::s8}, "the weights");
  return inputs;
}

using ops::BinaryFunction;

// Kernels take one scale and zero point for the rows, and for the columns of a matrix one each.
// Returns nothing for the other forms that ONNX allows.
std::optional<MatMulForm> kernel_form(const std::vector<Value*>& inputs) {
  const auto is_single = [&](size_t scale) {
    const auto has_one = [](const Value* value) {
      return !value || !value->type.shape || value->type.size() == 1;
    };
    return has_one(inputs[scale]) && has_one(inputs[scale + 1]);
  };
  if (!is_single(Product::kDataScale) || !is_single(Product::kOutputScale)) return {};
  if (is_single(Product::kWeightScale)) return MatMulForm{};
  if (inputs[Product::kWeights]->type.has_rank(2)) return MatMulForm{.always_packs = true};
  return {};
}

// A vector of the first operand's parameters has one for each row.
Value* along_rows(Import& import, Value* parameter) {
  if (!parameter || !parameter->type.has_rank(1) || parameter->type.size() == 1) return parameter;
  return import.add(unsqueeze_op(), {parameter, list_of(import, {1})});
}

Value* minus(Import& import, Value* value, Value* zero_point) {
  check_same_type(value, zero_point, "a zero point");
  value = cast(import, value, DType::s32);
  if (zero_point == nullptr) return value;
  return apply_fitting(import, BinaryFunction::subtract, value,
                       cast(import, zero_point, DType::s32), "a zero point");
}

// Parameters broadcast against matrices. Makes one of each vector, and returns the axes that the
// product gains by that.
Ints promote_vectors(Import& import, std::vector<Value*>& inputs) {
  const Formula f(import);
  Ints added;
  for (const auto& [input, axis] : {std::pair{Product::kData, -2}, {Product::kWeights, -1}}) {
    if (!inputs[input]->type.has_rank(1)) continue;
    inputs[input] = f("Unsqueeze", {inputs[input], f.list({axis})});
    added.push_back(axis);
  }
  return added;
}

Value* without_axes(Import& import, Value* value, const Ints& axes) {
  const Formula f(import);
  return axes.empty() ? value : f("Squeeze", {value, f.list(axes)});
}

Value* sums_in_s32(Import& import, const std::vector<Value*>& inputs) {
  Value* a_zero_point = along_rows(import, inputs[Product::kDataZeroPoint]);
  Value* a = minus(import, inputs[Product::kData], a_zero_point);
  Value* b = minus(import, inputs[Product::kWeights], inputs[Product::kWeightZeroPoint]);
  return matmul(import, a, b);
}

Value* integer_matmul(Import& import, Value* a, Value* b, Value* a_zero_point,
                      Value* b_zero_point) {
  std::vector<Value*> inputs = integer_product_inputs(a, b, a_zero_point, b_zero_point);
  const std::optional<MatMulForm> form = kernel_form(inputs);
  if (form) return import.add(matmul_op(DType::s32, *form), inputs);
  const Ints added = promote_vectors(import, inputs);
  return without_axes(import, sums_in_s32(import, inputs), added);
}

void import_matmul_integer(Import& import) {
  import.set_output(0, integer_matmul(import, import.input(0), import.input(1),
                                      import.optional_input(2), import.optional_input(3)));
}

// The output stage's own formula, an operator at a time: real values, or with an output scale the
// levels before their zero point.
Value* scaled_sums(Import& import, const std::vector<Value*>& inputs, Value* sums,
                   float alpha = 1) {
  const auto real = [&](Value* value) { return cast(import, value, DType::f32); };
  Value* factor = real(inputs[Product::kWeightScale]);
  if (alpha != 1) {
    factor = apply(import, BinaryFunction::multiply, factor, scalar_like(import, factor, alpha));
  }
  factor = apply(import, BinaryFunction::multiply,
                 real(along_rows(import, inputs[Product::kDataScale])), factor);
  if (Value* scale = inputs[Product::kOutputScale]) {
    factor = apply(import, BinaryFunction::divide, factor, real(along_rows(import, scale)));
  }
  return apply_fitting(import, BinaryFunction::multiply, real(sums), factor,
                       "the product of the scales");
}

void emit_levels(Import& import, Value* levels, Value* zero_point) {
  if (zero_point->type.size() != 1) {
    fail(ErrorCode::unsupported, "the output must have one zero point");
  }
  import.emit(quantize_op(zero_point->type.dtype),
              {levels, import.constant(ops::filled(DType::f32, {}, 1)), zero_point});
}

void import_qlinear_matmul(Import& import) {
  std::vector<Value*> inputs = qlinear_product_inputs(import, 6);
  const DType type = import.input(7)->type.dtype;
  const std::optional<MatMulForm> form = kernel_form(inputs);
  if (form) return import.emit(matmul_op(type, *form), inputs);
  const Ints added = promote_vectors(import, inputs);
  Value* levels = scaled_sums(import, inputs, sums_in_s32(import, inputs));
  emit_levels(import, without_axes(import, levels, added), import.input(7));
}

void import_qgemm(Import& import) {
  Attributes& attributes = import.attributes;
  std::vector<Value*> inputs = qlinear_product_inputs(import, 7);
  Value* data = gemm_operand(import, inputs[Product::kData], attributes.flag("transA"));
  Value* bias = import.optional_input(6);
  check_type(bias, {DType::s32}, "the bias");
  Value* zero_point = inputs[Product::kOutputZeroPoint];
  const MatMulForm form{attributes.flag("transB"), true, attributes.real("alpha", 1)};
  // The output stage takes a bias that is the same in every row.
  if (!bias || !bias->type.has_rank(2) || bias->type.dimension(0) == 1) {
    inputs[Product::kData] = data;
    inputs[Product::kWeights] = gemm_operand(import, inputs[Product::kWeights], false);
    inputs[Product::kBias] = bias;
    return import.emit(matmul_op(zero_point ? zero_point->type.dtype : DType::f32, form), inputs);
  }
  Value* sums = integer_matmul(import, data,
                               gemm_operand(import, inputs[Product::kWeights], form.is_transposed),
                               inputs[Product::kDataZeroPoint], inputs[Product::kWeightZeroPoint]);
  sums = apply_fitting(import, BinaryFunction::add, sums, bias, "the bias");
  Value* result = scaled_sums(import, inputs, sums, form.weight_factor);
  if (zero_point) return emit_levels(import, result, zero_point);
  import.set_output(0, result);
}

void import_dynamic_quantize_matmul(Import& import) {
  const Node& quantize = import.add_node(dynamic_quantize_op(), {import.input(0)});
  const ScaledOperands operands = {&quantize.output(0), &quantize.output(1),
                                   &quantize.output(2), import.input(1),
                                   import.input(2),     import.optional_input(3)};
  import.set_output(0, scaled_product(import, operands, import.optional_input(4)),
                    /*typed_like=*/2);
}

void import_matmul_integer_to_float(Import& import) {
  const ScaledOperands operands = {import.input(0), import.input(2), import.optional_input(4),
                                   import.input(1), import.input(3), import.optional_input(5)};
  import.set_output(0, scaled_product(import, operands, import.optional_input(6)),
                    /*typed_like=*/2);
}

}  // namespace

Value* scaled_product(Import& import, const ScaledOperands& operands, Value* bias) {
  const auto [data, data_scale, data_zero_point, weights, weight_scale, weight_zero_point] =
      operands;
  Value* sums = integer_matmul(import, data, weights, data_zero_point, weight_zero_point);
  check_type(data_scale, {DType::f32, DType::f16}, "the input's scale");
  check_same_type(data_scale, weight_scale, "the weights' scale");
  check_same_type(data_scale, bias, "the bias");
  Value* factor = apply(import, BinaryFunction::multiply, data_scale, weight_scale);
  Value* result = apply(import, BinaryFunction::multiply, cast(import, sums, DType::f32), factor);
  return apply_fitting(import, BinaryFunction::add, result, bias, "the bias");
}

std::vector<Value*> integer_product_inputs(Value* data, Value* weights, Value* data_zero_point,
                                           Value* weight_zero_point) {
  std::vector<Value*> inputs = integer_operands(data, weights);
  inputs[Product::kDataZeroPoint] = data_zero_point;
  inputs[Product::kWeightZeroPoint] = weight_zero_point;
  return inputs;
}

std::vector<Value*> qlinear_product_inputs(Import& import, size_t output_scale) {
  std::vector<Value*> inputs = integer_operands(import.input(0), import.input(3));
  inputs[Product::kDataScale] = import.input(1);
  inputs[Product::kDataZeroPoint] = import.optional_input(2);
  inputs[Product::kWeightScale] = import.input(4);
  inputs[Product::kWeightZeroPoint] = import.optional_input(5);
  inputs[Product::kOutputScale] = import.optional_input(output_scale);
  inputs[Product::kOutputZeroPoint] = import.optional_input(output_scale + 1);
  for (const size_t scale : {Product::kDataScale, Product::kWeightScale, Product::kOutputScale}) {
    check_type(inputs[scale], {DType::f32, DType::f16}, "a scale");
  }
  check_type(inputs[Product::kOutputZeroPoint], {DType::u8, DType::s8}, "the output's zero point");
  require(!inputs[Product::kOutputScale] == !inputs[Product::kOutputZeroPoint],
          "the output needs both a scale and a zero point");
  return inputs;
}

std::vector<Operator> integer_matmul_operators() {
  return {
      {"", "MatMulInteger", import_matmul_integer},
      {"", "QLinearMatMul", import_qlinear_matmul, Inputs::mixed},
      {kMicrosoft, "DynamicQuantizeMatMul", import_dynamic_quantize_matmul},
      {kMicrosoft, "MatMulIntegerToFloat", import_matmul_integer_to_float},
      {kMicrosoft, "QGemm", import_qgemm},
  };
}

}  // namespace lowbit::onnx
