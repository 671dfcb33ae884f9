// From an ONNX model to a graph.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "lowbit/model_metadata.h"
#include "lowbit/value_info.h"
#include "onnx/source.h"

namespace lowbit::onnx {

struct Model {
  graph::Graph graph;
  std::vector<ValueInfo> inputs;   ///< In the graph's order; initializers are not among them.
  std::vector<ValueInfo> outputs;  ///< Likewise.
  ModelMetadata metadata;
};

/// The graph's constants may be views of the source's bytes.
Model import_model(Source& source);

}  // namespace lowbit::onnx
