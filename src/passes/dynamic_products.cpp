// A dynamic quantizer writes `Cast(MatMulInteger(x, w)) * (x_scale * w_scale)`. The fused node
// rounds at the same places, and the DynamicQuantizeLinear stays, to serve all its readers.
#include "graph/function.h"
#include "graph/matrix_traits.h"
#include "nodes/dynamic_quantization.h"
#include "nodes/product.h"
#include "ops/cast.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

using namespace graph;

// A null scale is 1.
struct Scales {
  Value* data;
  Value* weights;
};

std::optional<Scales> split_factor(Value* factor, const TensorType& sums, int64_t channels) {
  if (!nodes::is_channel_vector(factor->type, sums, channels)) return {};
  if (factor->constant) return Scales{nullptr, factor};
  const Node* product = computed_by(factor, Function::multiply);
  for (size_t i = 0; product && i < 2; ++i) {
    if (product->constant(i) && product->input_type(1 - i).size() == 1) {
      return Scales{product->input(1 - i), product->input(i)};
    }
  }
  return factor->type.size() == 1 ? std::optional(Scales{factor, nullptr}) : std::nullopt;
}

// The product with constant integer weights that `real` is a cast of, if nothing else reads either.
std::optional<MatrixOperands> cast_product(const Value* real) {
  const Node* cast = computed_by(real, Function::cast);
  if (!cast || real->type.dtype != DType::f32 || !real->sole_reader()) return {};
  const Value* sums = cast->input(0);
  const auto* multiplies = producer_trait<MultipliesMatrices>(sums);
  if (!multiplies || sums->type.dtype != DType::s32 || !sums->sole_reader()) return {};
  const std::optional<MatrixOperands> operands = multiplies->matrix_operands(*sums->producer);
  if (!operands || !operands->weights->constant || !operands->weights->type.has_rank(2) ||
      operands->is_transposed ||
      (operands->weight_zero_point && !operands->weight_zero_point->constant)) {
    return {};
  }
  return operands;
}

bool fuse(Graph& graph, Node& multiply, size_t input) {
  const Value* real = multiply.input(input);
  const std::optional<MatrixOperands> operands = cast_product(real);
  if (!operands) return false;
  const Shape& shape = *operands->weights->type.shape;
  const std::optional<Scales> scales =
      split_factor(multiply.input(1 - input), real->type, shape[1]);
  if (!scales) return false;

  const auto or_else = [&](Value* value, DType type, double fallback) {
    return value ? value : graph.add_constant(ops::filled(type, {}, fallback));
  };
  const Node& sums = *real->producer->input(0)->producer;
  const Encoding data = sums.reads(0);
  const bool is_one_node = sums.origin.name == multiply.origin.name;
  Node& fused = graph.insert(
      multiply, sums.origin,
      {is_one_node ? sums.label : sums.label + "+Cast+Mul", nodes::dynamic_matmul_op(shape)},
      {operands->data, or_else(scales->data, DType::f32, 1),
       or_else(operands->data_zero_point, data.type, data.zero_point), nullptr, operands->weights,
       or_else(scales->weights, DType::f32, 1), operands->weight_zero_point});
  graph.replace(multiply, fused.output());
  return true;
}

}  // namespace

void fuse_dynamic_products(Graph& graph) {
  graph.for_each([&](Node& node) {
    if (function_of(node) == Function::multiply && !fuse(graph, node, 0)) fuse(graph, node, 1);
  });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
