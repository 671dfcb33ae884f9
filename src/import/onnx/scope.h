// Importing the nodes of one graph, subgraph or function call, with the names that they see.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/onnx/messages.h"
#include "import/onnx/source.h"
#include "nodes/half_values.h"

namespace lowbit::onnx {

/// Throws unless lowbit reads the operator in this version of its domain.
void check_opset(std::string_view domain, std::string_view op, int64_t version);

/// What holds throughout the model's graph, or throughout one call of a function.
struct Context {
  const ModelProto& model;
  Source& source;
  std::string_view missing_operators;  ///< The message that lists them all.
  uint32_t& random_nodes;              ///< How many have been imported.
  const Opsets& opsets;
  const Context* caller = nullptr;  ///< Its opsets serve the domains that a function leaves out.
  std::map<std::string_view, Bytes> attributes = {};  ///< Those of the call, and the defaults.
  std::string prefix = {};                            ///< Of the names of nodes.
};

/// The graph that some scopes add their nodes to.
struct Destination {
  graph::Graph& graph;
  nodes::HalfValues halves{graph};
  /// The import stopped at a node that cannot work, and not at a damaged part of the file.
  bool has_faulty_node = false;
};

class Scope {
 public:
  /// Adds the initializers. A subgraph has an `outer` scope, whose names it sees too.
  Scope(const Context& context, const GraphProto& proto, Destination& destination,
        Scope* outer = nullptr);

  /// Null is for a value that nothing reads, and for an input that a call leaves out.
  void define(std::string_view name, graph::Value* value);
  /// Adds the nodes, once the inputs are defined, and returns the outputs.
  std::vector<graph::Value*> add_nodes();

  /// The values of the outer scope's graph for which this one's has been given inputs, in order.
  const std::vector<graph::Value*>& captures() const { return captures_; }

 private:
  class Nested;

  graph::Value* find(std::string_view name);
  graph::Value* capture(graph::Value& outer, std::string_view name);
  void add_initializer(Bytes tensor, bool is_sparse);
  void add_node(const NodeProto& node, const graph::Origin& origin);
  std::vector<graph::Value*> add_operator(const NodeProto& node, graph::Origin origin,
                                          std::vector<graph::Value*> inputs);
  std::vector<graph::Value*> add_call(const NodeProto& node, const graph::Origin& origin,
                                      const std::vector<graph::Value*>& inputs);
  graph::Value* output(const ValueInfoProto& output);

  const Context& context_;
  const GraphProto& proto_;
  Destination& destination_;
  graph::Graph& graph_;
  Scope* outer_;
  NameSet read_;
  NameMap<graph::Value*> values_;
  std::vector<graph::Value*> captures_;
};

}  // namespace lowbit::onnx
