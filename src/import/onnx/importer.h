// From an ONNX model to a graph.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "import/onnx/source.h"
#include "lowbit/model_metadata.h"
#include "lowbit/value_info.h"

namespace lowbit::onnx {

struct Model {
  graph::Graph graph;
  std::vector<ValueInfo> inputs;   ///< In the graph's order; initializers are not among them.
  std::vector<ValueInfo> outputs;  ///< Likewise.
  ModelMetadata metadata;
};

/// The result does not need the source any more.
Model import_model(Source& source);

}  // namespace lowbit::onnx
