#include "graph/padding.h"

#include "passes/passes.h"

namespace lowbit::passes {

using namespace graph;

// The padding node stays for as long as anything else reads it.
void fuse_padding(Graph& graph) {
  graph.for_each([](Node& node) {
    auto* host = node.trait<AbsorbsPadding>();
    const auto* pads = host ? producer_trait<PadsWithZeros>(node.input(0)) : nullptr;
    if (pads == nullptr) return;
    const Node& pad = *node.input(0)->producer;
    const std::optional<Ints> padding = pads->zero_padding(pad, node.reads(0));
    if (padding && host->absorb_padding(node, *padding)) {
      node.set_input(0, pad.input(0), node.input_encoding(0));
    }
  });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
