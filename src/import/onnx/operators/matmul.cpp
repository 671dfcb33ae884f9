// Matrix products of floats.
#include <algorithm>

#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/fallback/fallback.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::onnx {
namespace {

Value* scaled(Import& import, Value* value, float factor) {
  if (factor == 1) return value;
  const DType type = value->type.dtype;
  const Tensor constant = ops::filled(type, {}, factor);
  require(is_float(type) || constant.item() == factor, "the factor ", factor, " is not ", type);
  return apply(import, ops::BinaryFunction::multiply, value, import.constant(constant));
}

void import_matmul(Import& import) {
  import.set_output(0, matmul(import, import.input(0), import.input(1)));
}

// Passes fuse the scaling and the sum back into the product.
void import_gemm(Import& import) {
  Attributes& attributes = import.attributes;
  Value* a = gemm_operand(import, import.input(0), attributes.flag("transA"), import.opset() >= 29);
  Value* b = gemm_operand(import, import.input(1), false);
  Value* result = matmul(import, a, b, attributes.flag("transB"));
  result = scaled(import, result, attributes.real("alpha", 1));
  const float beta = attributes.real("beta", 1);
  if (Value* c = import.optional_input(2); c && beta != 0) {
    result = apply_fitting(import, ops::BinaryFunction::add, result, scaled(import, c, beta), "C");
  }
  import.set_output(0, result);
}

void import_grouped_matmul(Import& import) {
  Value* data = import.input(0);
  Value* bias = import.optional_input(3);
  check_floats(data, "the input");
  check_same_type(data, import.input(1), "the weights");
  check_same_type(data, bias, "the bias");
  check_index_type(import.input(2), "the indices");
  Value* indices = cast(import, import.input(2), DType::s64);
  import.emit(expert_matmul_op(import.attributes.flag("transB")),
              {data, import.input(1), indices, bias});
}

Value* transposed_operand(Import& import, size_t input, const std::string& letter) {
  Value* value = import.input(input);
  const bool moves_batch = import.attributes.flag("transBatch" + letter);
  const bool swaps = import.attributes.flag("trans" + letter);
  if (!moves_batch && !swaps) return value;
  if (!value->type.shape) fail(ErrorCode::unsupported, "the rank of ", letter, " must be known");
  AxisOrder order = identity_order(value->type.shape->size());
  if (order.size() < 2) return value;
  if (moves_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (swaps) std::swap(order.end()[-2], order.back());
  return import.add(transpose_op(order), {value});
}

void import_fused_matmul(Import& import) {
  const Formula f(import);
  Value* product =
      f("MatMul", {transposed_operand(import, 0, "A"), transposed_operand(import, 1, "B")});
  const float alpha = import.attributes.real("alpha", 1);
  import.set_output(0, alpha == 1 ? product : f("Mul", {product, f.scalar(product, alpha)}));
}

void import_einsum(Import& import) {
  import.set_output(
      0, einsum(import, import.attributes.get<std::string>("equation"), import.all_inputs()));
}

void import_det(Import& import) { import.emit(determinant_op(), {import.input(0)}); }

}  // namespace

// Swaps the last two axes if asked to. A transpose that moves nothing still checks the rank, when
// that becomes known.
Value* gemm_operand(Import& import, Value* value, bool transpose, bool any_rank) {
  if (!transpose && (any_rank || value->type.has_rank(2))) return value;
  const auto rule = [=](size_t rank) {
    require(any_rank || rank == 2, "an input has rank ", rank, ", but must be a matrix");
    AxisOrder order = identity_order(rank);
    if (transpose && rank >= 2) std::swap(order[rank - 2], order[rank - 1]);
    return order;
  };
  return import.add(transpose_by(rule), {value});
}

std::vector<Operator> matmul_operators() {
  return {
      {"", "Det", import_det},       {"", "Einsum", import_einsum},
      {"", "Gemm", import_gemm},     {"", "GroupedMatMul", import_grouped_matmul},
      {"", "MatMul", import_matmul}, {kMicrosoft, "FusedMatMul", import_fused_matmul},
  };
}

}  // namespace lowbit::onnx
