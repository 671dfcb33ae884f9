#pragma once

#include "nodes/control_flow.h"

namespace lowbit::onnx {

/// An attribute that holds a graph, which is not yet imported.
class Subgraph {
 public:
  Subgraph() = default;
  Subgraph(const Subgraph&) = delete;
  Subgraph& operator=(const Subgraph&) = delete;
  virtual ~Subgraph() = default;

  virtual nodes::Declarations declared_inputs() const = 0;
  virtual nodes::Declarations declared_outputs() const = 0;

  virtual graph::Body to_body(const std::vector<graph::TensorType>& inputs) const = 0;
  /// Adds the nodes of a graph without inputs to the enclosing graph, and returns its outputs.
  virtual std::vector<graph::Value*> expand() const = 0;
};

}  // namespace lowbit::onnx
