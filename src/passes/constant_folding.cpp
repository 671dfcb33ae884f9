#include "graph/traits.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

using namespace graph;

// An input whose shape is all that counts need not be a constant, if that shape is known.
bool is_foldable(const Node& node) {
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.input(i) || node.constant(i)) continue;
    if (node.op->need(node, i) != Need::shape || node.input_type(i).size() == kUnknown)
      return false;
  }
  return true;
}

std::vector<Tensor> compute(const Node& node) {
  std::vector<const Tensor*> operands;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!node.input(i) || node.op->need(node, i) == Need::value) continue;
    operands.push_back(node.constant(i));
    shapes.push_back(*node.input_type(i).shape);
  }
  const Binder binder = node.op->prepare(node, *constant_values(node));
  return evaluate(node, binder(shapes), operands);
}

}  // namespace

void fold_constants(Graph& graph, Fold fold) {
  graph.for_each([&](Node& node) {
    if (!is_foldable(node) || (fold != Fold::all && node.trait<Dequantizes>())) return;
    const std::vector<Tensor> results = compute(node);
    for (size_t i = 0; i < results.size(); ++i) {
      move_uses(node.output(i), *graph.add_constant(results[i]));
    }
    graph.remove(node);
  });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
