// What importers and the functions of src/nodes build a graph with.
#pragma once

#include "graph/graph.h"

namespace lowbit::graph {

/// Appends nodes to a graph. `origin` is the file's node that errors and reports name for them.
class Builder {
 public:
  Builder(Graph& graph, Origin origin) : graph_(graph), origin_(std::move(origin)) {}

  const Origin& origin() const { return origin_; }

  Value* constant(const Tensor& tensor) { return graph_.add_constant(tensor); }

  /// An input that is left out is null. Throws if the inputs do not suit the operator.
  Node& add_node(NewOp op, const std::vector<Value*>& inputs) {
    return graph_.insert(graph_.end(), origin_, std::move(op), inputs);
  }
  /// The same, for the node's first output.
  Value* add(NewOp op, const std::vector<Value*>& inputs) {
    return &add_node(std::move(op), inputs).output();
  }

 private:
  Graph& graph_;
  Origin origin_;
};

}  // namespace lowbit::graph
