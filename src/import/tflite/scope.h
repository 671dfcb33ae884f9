// Turning a subgraph into nodes.
#pragma once

#include "import/tflite/variables.h"
#include "import/tflite/views.h"

namespace lowbit::tflite {

/// What a tensor of the file has become.
struct Slot {
  /// Its elements as the file types them; of complex numbers, the real parts.
  graph::Value* stored = nullptr;
  graph::Value* imaginary = nullptr;
  graph::Value* real = nullptr;  ///< What quantized or 16-bit elements stand for, once it is read.
  std::string variable = {};     ///< What a resource names.
  const OperatorInfo* source = nullptr;
};

/// What all subgraphs of one load share.
struct Context {
  File& file;
  Variables variables;
  Views views = {};
};

class Scope {
 public:
  /// `graph` gets the nodes. `depth` counts the subgraphs around this one.
  Scope(Context& context, graph::Graph& graph, int64_t subgraph, int depth = 0);

  Context& context() const { return context_; }
  graph::Graph& graph() const { return graph_; }
  const Subgraph& subgraph() const { return subgraph_; }
  int64_t index() const { return index_; }

  /// Adds the nodes of all operators, and returns the outputs.
  std::vector<Slot> expand(const std::vector<Slot>& inputs);
  /// The same for a subgraph that one of this one's operators calls.
  std::vector<Slot> call(int64_t subgraph, graph::Graph& graph, const std::vector<Slot>& inputs);

  /// Reads a constant when it is first asked for. Throws if nothing has computed the tensor.
  Slot& slot(int64_t tensor);
  /// The slot of a tensor that an operator computes.
  Slot& result(int64_t tensor) { return slots_[tensor]; }

 private:
  void add_operator(const OperatorInfo& info, size_t position);

  Context& context_;
  graph::Graph& graph_;
  const Subgraph& subgraph_;
  int64_t index_;
  int depth_;
  std::unordered_map<int64_t, Slot> slots_;
};

}  // namespace lowbit::tflite
