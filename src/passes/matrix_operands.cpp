// Products and tables take their matrix from further up: from before its DequantizeLinear, so that
// it stays quantized, or from before its Transpose.
#include "nodes/copy/copy.h"
#include "nodes/embedding/embedding.h"
#include "nodes/matmul/matmul.h"
#include "ops/elementwise/cast.h"
#include "passes/matching.h"
#include "passes/passes.h"
#include "passes/qdq.h"
#include "tensor/dtype.h"

namespace lowbit::passes {
namespace {

// The value that becomes `value` when its last two axes are swapped, or null.
Value* before_swap(const Value* value) {
  std::optional<AxisOrder> order = transpose_order(value->producer);
  if (!order || order->size() < 2) return nullptr;
  std::swap(order->back(), (*order)[order->size() - 2]);
  return order == identity_order(order->size()) ? value->producer->input(0) : nullptr;
}

struct Weights {
  const Node& dequantize;
  MatrixReader read;
  ops::QuantizedMatrix matrix;

  // Its scale or zero point. A DQ node with just one of each has them in its edge's encoding.
  Value* parameter(Graph& graph, size_t input) const {
    if (dequantize.input(1)) return dequantize.input(input);
    return graph.add_constant(input == 1 ? matrix.scales : *matrix.zero_points);
  }
};

std::optional<Weights> quantized_weights(const Value* value, bool transpose) {
  if (!is_dequantize(value->producer) || !is_fixed(value) || !value->type.has_rank(2) ||
      value->type.size() == 0) {
    return {};
  }
  const Node& node = *value->producer;
  const DType type = node.input_type(0).dtype;
  if (!is_4_bit(type) && !is_8_bit(type)) return {};
  const MatrixReader read = dequantize_reader(spread_of(node), transpose);
  if (!node.input(1)) {
    const Tensor zero_point = ops::filled(type, {}, node.reads(0).zero_point);
    return Weights{
        node, read,
        read(*node.constant(0), ops::filled(DType::f32, {}, node.reads(0).scale), &zero_point)};
  }
  return Weights{node, read, at_node(node.origin, [&] {
                   return read(*node.constant(0), *node.constant(1), node.constant(2));
                 })};
}

void replace(Graph& graph, Node& node, std::unique_ptr<Op> op, const std::vector<Value*>& inputs) {
  graph.replace(node,
                graph.insert(node, node.origin, {node.label, std::move(op)}, inputs).output());
}

void keep_product_quantized(Graph& graph, Node& node, const MatrixOperands& operands) {
  const Value* halves = argument_of(operands.weights, Function::cast);
  if (halves && halves->type.dtype != DType::f16) return;
  const Value* given = halves ? halves : operands.weights;
  const Value* swapped = before_swap(given);
  const std::optional<Weights> weights =
      quantized_weights(swapped ? swapped : given, operands.is_transposed == (swapped != nullptr));
  if (!weights) return;
  const ops::QuantizedMatrix& matrix = weights->matrix;
  if (matrix.tile_columns == 1 && matrix.columns > 1) return;  // A scale for each step of the sum.
  const bool has_integer_form = dequantized_from(*operands.data) &&
                                is_8_bit(matrix.levels.dtype()) &&
                                quantized_constant(operands.weights);
  if (has_integer_form) return;
  const auto arithmetic =
      halves ? ops::BlockArithmetic::rounded_weights : ops::BlockArithmetic::floats;
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = operands.data;
  inputs[Product::kWeights] = weights->dequantize.input(0);
  inputs[Product::kWeightScale] = weights->parameter(graph, 1);
  inputs[Product::kWeightZeroPoint] = weights->parameter(graph, 2);
  replace(graph, node,
          block_matmul_op(DType::f32, matrix.columns, matrix.rows(), arithmetic, weights->read),
          inputs);
}

void keep_table_quantized(Graph& graph, Node& node, int64_t axis) {
  const std::optional<Weights> weights = quantized_weights(node.input(0), false);
  if (!weights || (axis != 0 && axis != -2)) return;
  const Node& table = weights->dequantize;
  if (!table.input(1)) return;  // With one scale, the integers themselves are gathered.
  replace(graph, node,
          quantized_gather_op(node.output().type.dtype, weights->matrix.columns, weights->read),
          {node.input(1), table.input(0), table.input(1), table.input(2)});
}

}  // namespace

void keep_weights_quantized(Graph& graph) {
  graph.for_each([&](Node& node) {
    if (const auto axis = gather_axis(&node)) return keep_table_quantized(graph, node, *axis);
    const std::optional<MatrixOperands> operands = matrix_operands(&node);
    if (operands) keep_product_quantized(graph, node, *operands);
  });
  remove_dead_nodes(graph);
}

void fuse_transposes(Graph& graph) {
  graph.for_each([&](Node& node) {
    Value* source = node.input(1) ? before_swap(node.input(1)) : nullptr;
    if (!source || !node.input(1)->sole_reader() || !absorb_transpose(node)) return;
    Node& transpose = *node.input(1)->producer;
    node.set_input(1, source, node.input_encoding(1));
    graph.remove(transpose);
  });
}

}  // namespace lowbit::passes
