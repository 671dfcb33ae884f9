// Operators that run other graphs, or work on sequences and optionals.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace lowbit::graph {

/// A graph that a node runs. Its inputs are its own, then one for each captured value.
struct Body {
  Graph graph;
  /// The values of the enclosing graph that it reads, except constants, which it holds itself.
  std::vector<Value*> captures = {};
  /// Set if one of its nodes cannot work; the graph is then empty. Exporters guard such nodes with
  /// a condition, so it is an error only if the body runs.
  std::optional<Error> fault = {};

  /// Calls `work`. An error about a node that cannot work is stored in `fault` instead of thrown.
  void keep_fault_of(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      *this = {.fault = error};
    }
  }
};

/// A value that shares no elements with a tensor that may be handed out or written. The items of a
/// sequence are never either, so it is not copied.
inline Tensor detached(const Tensor& value) { return value.is_sequence() ? value : value.clone(); }

/// The shapes of such a node's outputs are known only once it has run, so it is never prepared or
/// bound: the runtime calls `run`.
class ControlFlow : public Op {
 public:
  /// Runs one of the bodies, and returns its outputs as new tensors.
  using RunBody = std::function<std::vector<Tensor>(size_t body, std::span<const Tensor> inputs)>;

  ControlFlow(std::vector<Body> bodies, std::vector<TensorType> outputs)
      : bodies_(std::move(bodies)), outputs_(std::move(outputs)) {}

  /// The passes optimise these graphs in place, and then the runtime moves them out.
  std::vector<Body>& bodies() { return bodies_; }
  const std::vector<Body>& bodies() const { return bodies_; }

  /// `inputs` are all contiguous; none is left out. Returns values that are new or `detached`.
  virtual std::vector<Tensor> run(std::span<const Tensor> inputs,
                                  const RunBody& run_body) const = 0;

  std::vector<TensorType> infer(const Node& /*node*/) const final { return outputs_; }
  Binder prepare(const Node& /*node*/, const Values& /*values*/) const final { return {}; }

 private:
  std::vector<Body> bodies_;
  std::vector<TensorType> outputs_;
};

}  // namespace lowbit::graph
