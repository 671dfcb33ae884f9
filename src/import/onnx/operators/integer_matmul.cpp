// Matrix products of integers, and those whose weights stay in 4 or 8 bits.
#include <bit>

#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/embedding/embedding.h"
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

void import_qlinear_matmul(Import& import) {
  std::vector<Value*> inputs = qlinear_product_inputs(import, 6);
  const DType type = import.input(7)->type.dtype;
  const std::optional<MatMulForm> form = kernel_form(inputs);
  if (form) return import.emit(matmul_op(type, *form), inputs);

  // The output stage's own formula, an operator at a time.
  const Ints added = promote_vectors(import, inputs);
  const auto real = [&](Value* value) { return cast(import, value, DType::f32); };
  Value* factor = real(along_rows(import, inputs[Product::kDataScale]));
  factor = apply(import, BinaryFunction::multiply, factor, real(inputs[Product::kWeightScale]));
  factor = apply(import, BinaryFunction::divide, factor,
                 real(along_rows(import, inputs[Product::kOutputScale])));
  Value* levels = apply_fitting(import, BinaryFunction::multiply, real(sums_in_s32(import, inputs)),
                                factor, "the product of the scales");
  levels = without_axes(import, levels, added);
  if (import.input(7)->type.size() != 1) {
    fail(ErrorCode::unsupported, "the output must have one zero point");
  }
  import.emit(quantize_op(type),
              {levels, import.constant(ops::filled(DType::f32, {}, 1)), import.input(7)});
}

void import_qgemm(Import& import) {
  Attributes& attributes = import.attributes;
  std::vector<Value*> inputs = qlinear_product_inputs(import, 7);
  inputs[Product::kData] = gemm_operand(import, inputs[Product::kData], attributes.flag("transA"));
  inputs[Product::kWeights] = gemm_operand(import, inputs[Product::kWeights], false);
  inputs[Product::kBias] = import.optional_input(6);
  check_type(inputs[Product::kBias], {DType::s32}, "the bias");
  const Value* zero_point = inputs[Product::kOutputZeroPoint];
  const MatMulForm form{attributes.flag("transB"), true, attributes.real("alpha", 1)};
  import.emit(matmul_op(zero_point ? zero_point->type.dtype : DType::f32, form), inputs);
}

// A pass fuses these nodes again.
void emit_scaled_sums(Import& import, Value* sums, Value* data_scale, Value* weight_scale,
                      Value* bias) {
  using enum DType;
  check_type(data_scale, {f32, f16}, "the input's scale");
  check_same_type(data_scale, weight_scale, "the weights' scale");
  check_same_type(data_scale, bias, "the bias");
  Value* factor = apply(import, BinaryFunction::multiply, data_scale, weight_scale);
  Value* result = apply(import, BinaryFunction::multiply, cast(import, sums, f32), factor);
  if (bias != nullptr) {
    result = apply_fitting(import, BinaryFunction::add, result, bias, "the bias");
  }
  import.set_output(0, result, /*typed_like=*/2);
}

void import_dynamic_quantize_matmul(Import& import) {
  const Node& quantize = import.add_node(dynamic_quantize_op(), {import.input(0)});
  Value* sums = integer_matmul(import, &quantize.output(0), import.input(1), &quantize.output(2),
                               import.optional_input(3));
  emit_scaled_sums(import, sums, &quantize.output(1), import.input(2), import.optional_input(4));
}

void import_matmul_integer_to_float(Import& import) {
  Value* sums = integer_matmul(import, import.input(0), import.input(1), import.optional_input(4),
                               import.optional_input(5));
  emit_scaled_sums(import, sums, import.input(2), import.input(3), import.optional_input(6));
}

int64_t read_bits(Import& import) {
  const int64_t bits = import.attributes.integer("bits", 4);
  if (bits != 4 && bits != 8) {
    fail(ErrorCode::unsupported, "the weights have ", bits, " bits, but must have 4 or 8");
  }
  return bits;
}

void check_block_size(int64_t size) {
  require(size >= 16 && std::has_single_bit(static_cast<uint64_t>(size)), "the block size is ",
          size, ", but must be a power of 2 from 16 on");
}

void import_matmul_n_bits(Import& import) {
  using enum DType;
  Attributes& attributes = import.attributes;
  const auto depth = attributes.get<int64_t>("K");
  const auto outputs = attributes.get<int64_t>("N");
  const auto block_size = attributes.get<int64_t>("block_size");
  const int64_t bits = read_bits(import);
  const int64_t level = attributes.integer("accuracy_level", 0);
  require(depth >= 0 && outputs >= 0, "K is ", depth, " and N is ", outputs);
  require(level >= 0 && level <= 4, "the accuracy level is ", level, ", but must be 0 to 4");
  check_block_size(block_size);
  if (import.optional_input(4)) fail(ErrorCode::unsupported, "g_idx is not supported");
  if (attributes.flag("weight_prepacked")) {
    fail(ErrorCode::unsupported, "weights that are packed for a GPU are not supported");
  }

  Value* data = import.input(0);
  const DType type = data->type.dtype;
  check_type(data, {f32, f16}, "the input");
  check_type(import.input(1), {u8}, "the weights");
  check_same_type(data, import.input(2), "the scale");
  check_type(import.optional_input(3), {u8, type}, "the zero point");
  check_same_type(data, import.optional_input(5), "the bias");
  const MatrixReader read =
      packed_rows_reader({outputs, depth}, round_up(depth, block_size), bits, block_size);
  const auto arithmetic =
      level == 4 ? ops::BlockArithmetic::integers : ops::BlockArithmetic::floats;
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = data;
  inputs[Product::kWeights] = import.input(1);
  inputs[Product::kWeightScale] = import.input(2);
  inputs[Product::kWeightZeroPoint] = import.optional_input(3);
  inputs[Product::kBias] = import.optional_input(5);
  import.emit({"", block_matmul_op(type, depth, outputs, arithmetic, read)}, inputs);
}

void import_gather_block_quantized(Import& import) {
  using enum DType;
  Value* table = import.input(0);
  check_type(table, {u4, s4, u8}, "the table");
  check_type(import.input(2), {f32, f16}, "the scale");
  check_same_type(table, import.optional_input(3), "the zero point");
  const int64_t bits = read_bits(import);
  const Spread spread = {import.attributes.integer("quantize_axis", 1),
                         import.attributes.integer("block_size", 128)};
  check_block_size(spread.block_size);
  const bool is_packed = table->type.dtype == u8;
  if (!table->type.has_rank(2) || table->type.size() == kUnknown ||
      normalize_axis(import.attributes.integer("gather_axis", 0), 2) != 0 ||
      (is_packed && normalize_axis(spread.axis, 2) != 1)) {
    fail(ErrorCode::unsupported,
         "only rows can be gathered, from a matrix of fixed shape; u8 needs blocks along the rows");
  }
  const Shape shape = {table->type.dimension(0),
                       checked_mul(table->type.dimension(1), is_packed ? 8 / bits : 1)};
  const MatrixReader read = is_packed ? packed_rows_reader(shape, shape[1], bits, spread.block_size)
                                      : dequantize_reader(spread, false);
  import.emit({"", quantized_gather_op(f32, shape[1], read)},
              {import.input(1), table, import.input(2), import.optional_input(3)},
              /*typed_like=*/2);
}

}  // namespace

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
      {kMicrosoft, "GatherBlockQuantized", import_gather_block_quantized},
      {kMicrosoft, "MatMulIntegerToFloat", import_matmul_integer_to_float},
      {kMicrosoft, "MatMulNBits", import_matmul_n_bits},
      {kMicrosoft, "QGemm", import_qgemm},
  };
}

}  // namespace lowbit::onnx
