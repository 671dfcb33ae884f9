// Merges a Pad node that adds zeros into the padding of the convolutions that read it.

#include "nodes/conv/conv.h"
#include "nodes/copy/copy.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

Ints transposed_padding(const Ints& padding, const AxisOrder& order) {
  Ints result;
  for (const size_t side : {size_t{0}, order.size()}) {
    for (const int axis : order) result.push_back(padding[side + static_cast<size_t>(axis)]);
  }
  return result;
}

// Padding of a model's input comes before the transpose to channels-last.
void absorb_pad(Graph& graph, Node& node) {
  const Value* padded = node.input(0);
  if (padded == nullptr) return;
  const std::optional<AxisOrder> order = transpose_order(padded->producer);
  if (order) padded = padded->producer->input(0);
  const std::optional<Ints> padding = zero_padding(padded->producer, node.reads(0));
  if (!padding || !absorb_padding(node, order ? transposed_padding(*padding, *order) : *padding)) {
    return;
  }
  Value* input = padded->producer->input(0);
  if (order) input = &graph.insert(node, node.origin, transpose_op(*order), {input}).output();
  node.set_input(0, input, node.input_encoding(0));
}

}  // namespace

// The padding node stays for as long as anything else reads it.
void fuse_padding(Graph& graph) {
  graph.for_each([&](Node& node) { absorb_pad(graph, node); });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
