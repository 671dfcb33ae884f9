#include <algorithm>

#include "passes/passes.h"

namespace lowbit::passes {

void remove_dead_nodes(Graph& graph, Dead which) {
  const auto is_unused = [](const Value* value) { return value->uses.empty(); };
  graph.for_each_reversed([&](Node& node) {
    if (which == Dead::unless_checking && node.op->always_runs()) return;
    if (std::all_of(node.outputs().begin(), node.outputs().end(), is_unused)) graph.remove(node);
  });
}

}  // namespace lowbit::passes
