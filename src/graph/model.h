// A graph with the names of its inputs and outputs: what every importer gives.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "lowbit/model_metadata.h"
#include "lowbit/value_info.h"

namespace lowbit::graph {

struct Model {
  Graph graph;
  std::vector<ValueInfo> inputs;   ///< In the graph's order.
  std::vector<ValueInfo> outputs;  ///< Likewise.
  ModelMetadata metadata;
  /// Constants of the graph that the file allows to be inputs instead.
  std::vector<ValueInfo> overridable = {};
  /// Reads the model again, with some of those as inputs. One thread at a time may call it.
  std::function<Model(const std::set<std::string>& names)> with_inputs = {};
  /// The first values of what one run leaves to the next. For each, the graph has one more input
  /// and one more output, after those that are named.
  std::vector<Tensor> variables = {};
};

/// What a value is certain to be if it is declared so. A sequence's items may have any shape.
TensorType type_of(const ValueInfo& declared);

/// Gives each output the rank and the sizes that are certain from the graph. They replace what the
/// file declares, which is sometimes wrong.
void infer_output_sizes(Model& model);

/// Does the same, and names each unnamed free axis after the input axis that it follows. The graph
/// must not be optimised yet.
void infer_output_names(Model& model);

}  // namespace lowbit::graph
