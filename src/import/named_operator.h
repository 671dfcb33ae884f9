// Adding one operator to a graph by its name and attributes in ONNX. That importer defines this.
#pragma once

#include "graph/graph.h"
#include "lowbit/onnx_options.h"
#include "nodes/half_values.h"

namespace lowbit {

struct NamedOperator {
  graph::Origin origin;  ///< Its `op` is the name.
  std::vector<graph::Value*> inputs;
  const OnnxAttributes& attributes;
  const OnnxOptions& options;
};

/// Returns the outputs. `random_nodes` counts those of the whole model.
std::vector<graph::Value*> add_named_operator(nodes::HalfValues& halves, NamedOperator named,
                                              uint32_t& random_nodes);

}  // namespace lowbit
