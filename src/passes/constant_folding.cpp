#include <map>
#include <unordered_map>

#include "graph/folding.h"
#include "graph/function.h"
#include "graph/traits.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/half_values.h"
#include "nodes/matmul/matmul.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

// The 16-bit constant that `value` is in f32, or null.
Value* half_constant(const Value* value) {
  const Node* cast = computed_by(value, Function::cast);
  const bool widens = cast && cast->constant(0) && is_half(cast->input_type(0).dtype) &&
                      value->type.dtype == DType::f32;
  return widens ? cast->input(0) : nullptr;
}

// A few numbers can ask for a huge tensor, which a body that never runs does not need.
size_t most_elements_in_body(const Node& node) {
  size_t most = size_t{1} << 22;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.constant(i)) most += 16 * static_cast<size_t>(node.constant(i)->size());
  }
  return most;
}

// A product packs a float matrix from either order, so tied weights need no transposed copy.
// Returns whether that leaves the node without readers.
bool leave_transpose_to_products(const Node& node) {
  if (transpose_order(&node) != AxisOrder{1, 0} || node.output().type.dtype != DType::f32) {
    return false;
  }
  Value* matrix = node.input(0);
  if (!matrix->constant && !half_constant(matrix)) return false;
  for (const auto [reader, input] : std::vector(node.output().uses)) {
    if (input == Product::kWeights && absorb_transpose(*reader)) reader->set_input(input, matrix);
  }
  return node.output().uses.empty();
}

class FoldingPass {
 public:
  FoldingPass(Graph& graph, Fold fold) : graph_(graph), fold_(fold) {}

  void visit(Node& node) {
    if (half_constant(&node.output())) return;  // Each reader decides whether it needs f32.
    if (leave_transpose_to_products(node)) return;
    for (size_t i = 0; i < node.input_count(); ++i) read_half_constant(node, i);
    if (!is_foldable(node) || (fold_ != Fold::all && node.op->is_folded_last())) return;
    Value** transposed = transposed_constant(node);
    if (transposed && *transposed && (*transposed)->constant) {
      return graph_.replace(node, **transposed);
    }
    const std::vector<Tensor> results =
        graph_.is_body ? folded(node, most_elements_in_body(node)) : folded(node);
    if (results.empty()) return;
    for (size_t i = 0; i < results.size(); ++i) {
      Value* constant = graph_.add_constant(results[i]);
      move_uses(node.output(i), *constant);
      if (transposed) *transposed = constant;
    }
    graph_.remove(node);
  }

  // Weights and tables stay in 16 bits wherever their reader can take them so.
  void read_half_constant(Node& node, size_t input) {
    Value* wide = node.input(input);
    Value* half = half_constant(wide);
    if (half == nullptr) return;
    if (node.op && node.op->takes_half_weights(node, input)) return node.set_input(input, half);
    const auto* moves = node.trait<MovesData>();
    // A maximum also only copies, but has to compare.
    const bool only_copies = moves && (moves->keeps_every_element() || node.input_count() > 1);
    if (only_copies && input == 0 && moves->moved_inputs(node) == 1) {
      node.set_input(0, half);
      node.infer();
      graph_.interpose(node, cast_op(DType::f32));
      return;
    }
    Value*& constant = widened_[wide];
    if (!constant || !constant->constant) {  // It is freed with its last reader.
      constant = graph_.add_constant(folded(*wide->producer)[0]);
      constant->was_half = true;
    }
    node.set_input(input, constant);
  }

 private:
  // Where the result of a Transpose is kept, since each reader of tied weights may have its own.
  Value** transposed_constant(const Node& node) {
    const std::optional<AxisOrder> order = transpose_order(&node);
    return order ? &transposed_[{node.input(0)->id, *order}] : nullptr;
  }

  Graph& graph_;
  Fold fold_;
  std::unordered_map<const Value*, Value*> widened_;
  std::map<std::pair<size_t, AxisOrder>, Value*> transposed_;
};

}  // namespace

void fold_constants(Graph& graph, Fold fold) {
  FoldingPass pass(graph, fold);
  graph.for_each([&](Node& node) { pass.visit(node); });
  for (size_t i = 0; i < graph.end().input_count(); ++i) pass.read_half_constant(graph.end(), i);
  remove_dead_nodes(graph);
  graph.release_unused_constants();
}

}  // namespace lowbit::passes
