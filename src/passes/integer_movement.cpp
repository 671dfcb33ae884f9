// Q and DQ treat each element alone, so they can swap places exactly with nodes that only copy
// elements, such as Transpose. Those nodes then copy bytes instead of floats.
#include "nodes/copy/copy.h"
#include "nodes/quantize/quantize.h"
#include "passes/passes.h"
#include "passes/qdq.h"
#include "tensor/strided.h"

namespace lowbit::passes {
namespace {

void sink_dequantize(Graph& graph, Node& node, size_t inputs) {
  const std::optional<Encoding> encoding = dequantized_from(*node.input(0));
  if (!encoding || inputs == 0) return;
  for (size_t i = 1; i < inputs; ++i) {
    if (dequantized_from(*node.input(i)) != encoding) return;
  }
  for (size_t i = 0; i < inputs; ++i) node.set_input(i, node.input(i)->producer->input(0));
  node.infer();
  graph.interpose(node, dequantize_op()).set_input(0, &node.output(), encoding);
}

// Exporters transpose a linear layer's weights after dequantizing them per channel.
void transpose_weights_first(Graph& graph, Node& node, const AxisOrder& order) {
  Value& real = *node.input(0);
  if (real.constant || !is_fixed(&real) || !real.sole_reader()) return;
  Node& dequantize = *real.producer;
  auto* any_layout = dequantize.trait<AnyLayout>();
  if (!any_layout || !any_layout->adopt_layout(dequantize, inverse_order(order))) return;
  Node& moved = graph.insert(dequantize, node.origin, transpose_op(order), {dequantize.input(0)});
  dequantize.set_input(0, &moved.output(), dequantize.input_encoding(0));
  dequantize.infer();
  graph.replace(node, real);
}

void hoist_quantize(Graph& graph, Node& node, size_t inputs) {
  const std::optional<Encoding> encoding = quantized_to(node.output());
  if (!encoding) return;
  const Origin origin = node.output().uses[0].node->origin;
  for (size_t i = 0; i < inputs; ++i) {
    Node& quantize = graph.insert(node, origin, quantize_op(encoding->type), {node.input(i)});
    quantize.output_encoding = encoding;
    node.set_input(i, &quantize.output());
  }
  node.infer();
  remove_quantizers(graph, node.output());
}

}  // namespace

void move_data_as_integers(Graph& graph) {
  graph.for_each([&](Node& node) {
    if (const auto* moves = node.trait<MovesData>()) {
      sink_dequantize(graph, node, moves->moved_inputs(node));
    }
    if (const auto order = transpose_order(&node)) transpose_weights_first(graph, node, *order);
  });
  // A Q node does not move before a node that drops elements, since it would have more to quantize,
  // nor before a maximum, which would then miss a NaN.
  graph.for_each_reversed([&](Node& node) {
    const auto* moves = node.trait<MovesData>();
    if (moves && moves->keeps_every_element())
      hoist_quantize(graph, node, moves->moved_inputs(node));
  });
}

}  // namespace lowbit::passes
