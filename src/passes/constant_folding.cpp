#include "graph/folding.h"
#include "graph/traits.h"
#include "passes/passes.h"

namespace lowbit::passes {

using namespace graph;

void fold_constants(Graph& graph, Fold fold) {
  graph.for_each([&](Node& node) {
    if (!is_foldable(node) || (fold != Fold::all && node.trait<Dequantizes>())) return;
    const std::vector<Tensor> results = folded(node);
    for (size_t i = 0; i < results.size(); ++i) {
      move_uses(node.output(i), *graph.add_constant(results[i]));
    }
    graph.remove(node);
  });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
