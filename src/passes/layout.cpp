// Convolutions and pools run channels-last, so the importer wraps each in two transposes. This pass
// removes most of them. It visits the nodes in running order, and moves each transpose back to
// channels-first past every reader that can work in any layout. When such a transpose meets the
// next one to channels-last, the two cancel.
#include <algorithm>
#include <map>
#include <numeric>

#include "nodes/copy/copy.h"
#include "ops/elementwise/cast.h"
#include "passes/passes.h"
#include "tensor/strided.h"

namespace lowbit::passes {
namespace {

bool is_identity(const AxisOrder& order) { return std::is_sorted(order.begin(), order.end()); }

// Whether this is a vision transformer's transpose from flattened planes to tokens. With three axes
// it has the same order as a transpose to channels-first, but its result is channels-last, so it
// should stay.
bool makes_tokens(const Node& transpose) {
  const Value* source = transpose.input(0);
  return source->type.has_rank(3) && producer_trait<MovesData>(source) &&
         !producer_trait<AnyLayout>(source);
}

class LayoutPass {
 public:
  explicit LayoutPass(Graph& graph) : graph_(graph) {}

  void visit(Node& node) {
    if (const std::optional<AxisOrder> order = transpose_order(&node)) {
      graph_.replace(node, *transposed(node.input(0), *order, node));
    } else if (auto* any_layout = node.trait<AnyLayout>()) {
      push_through(node, *any_layout);
    }
  }

 private:
  // Merges with a transpose that produces `value`, and reuses an equal one.
  Value* transposed(Value* value, AxisOrder order, Node& reader) {
    if (const std::optional<AxisOrder> inner = transpose_order(value->producer)) {
      for (int& axis : order) axis = (*inner)[static_cast<size_t>(axis)];
      value = value->producer->input(0);
    }
    if (is_identity(order)) return value;
    Value*& result = transposes_[{value->id, order}];
    if (!result)
      result = &graph_.insert(reader, reader.origin, transpose_op(order), {value}).output();
    return result;
  }

  Value* with_rank(Value* value, size_t rank, Node& reader) {
    Ints axes(rank - value->type.shape->size());
    if (axes.empty()) return value;
    std::iota(axes.begin(), axes.end(), 0);
    const std::vector inputs = {value, graph_.add_constant(ops::vector_tensor(axes))};
    return &graph_.insert(reader, reader.origin, unsqueeze_op(), inputs).output();
  }

  // The order of a transpose to channels-first that feeds the node, if any. Only those are moved;
  // the model's other transposes stay where its author put them.
  static std::optional<AxisOrder> travelling_order(const Node& node, size_t inputs) {
    size_t rank = 0;
    for (size_t i = 0; i < inputs; ++i) {
      if (!node.input_type(i).shape) return {};
      rank = std::max(rank, node.input_type(i).shape->size());
    }
    AxisOrder order = channels_first_order(rank);
    for (size_t i = 0; i < inputs; ++i) {
      const Node* producer = node.input(i)->producer;
      if (transpose_order(producer) == order && !makes_tokens(*producer)) return order;
    }
    return {};
  }

  void push_through(Node& node, AnyLayout& any_layout) {
    const size_t inputs = any_layout.layout_inputs(node);
    const std::optional<AxisOrder> order = travelling_order(node, inputs);
    const std::optional<AxisOrder> after = order ? any_layout.adopt_layout(node, *order) : order;
    if (!after) return;
    for (size_t i = 0; i < inputs; ++i) {
      Value* input = with_rank(node.input(i), order->size(), node);
      node.set_input(i, transposed(input, inverse_order(*order), node), node.input_encoding(i));
    }
    node.infer();
    if (!is_identity(*after)) graph_.interpose(node, transpose_op(*after));
  }

  Graph& graph_;
  std::map<std::pair<size_t, AxisOrder>, Value*> transposes_;
};

}  // namespace

void propagate_layout(Graph& graph) {
  LayoutPass pass(graph);
  graph.for_each([&](Node& node) { pass.visit(node); });
}

}  // namespace lowbit::passes
