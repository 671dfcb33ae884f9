// Importing the nodes of one graph, subgraph or function call, with the names that they see.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "onnx/messages.h"
#include "onnx/source.h"

namespace lowbit::onnx {

/// What holds throughout the model's graph, or throughout one call of a function.
struct Context {
  const ModelProto& model;
  Source& source;
  const Opsets& opsets;
  const Context* caller = nullptr;  ///< Its opsets serve the domains that a function leaves out.
  std::map<std::string_view, Bytes> attributes = {};  ///< Those of the call, and the defaults.
  std::string prefix = {};                            ///< Of the names of nodes.
};

class Scope {
 public:
  /// Adds the initializers to `graph`. A subgraph has an `outer` scope, whose names it sees too.
  Scope(const Context& context, const GraphProto& proto, graph::Graph& graph,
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
  graph::Value* capture(graph::Value& outer);
  void add_initializer(Bytes tensor);
  void add_node(const NodeProto& node, const graph::Origin& origin);
  std::vector<graph::Value*> add_operator(const NodeProto& node, const graph::Origin& origin,
                                          std::vector<graph::Value*> inputs);
  std::vector<graph::Value*> add_call(const NodeProto& node, const graph::Origin& origin,
                                      const std::vector<graph::Value*>& inputs);
  graph::Value* output(const ValueInfoProto& output);

  const Context& context_;
  const GraphProto& proto_;
  graph::Graph& graph_;
  Scope* outer_;
  NameSet read_;
  NameMap<graph::Value*> values_;
  std::vector<graph::Value*> captures_;
};

}  // namespace lowbit::onnx
