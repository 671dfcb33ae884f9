// Completing what a model declares of its outputs' shapes.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "lowbit/value_info.h"

namespace lowbit::graph {

/// Gives each output the rank and the sizes that are certain from the graph. Where the model
/// declares others, it is wrong.
void infer_output_sizes(const Graph& graph, std::vector<ValueInfo>& outputs);

/// Does the same, and gives a free axis without a name that of the input's axis which it follows.
/// The graph must not be optimised yet.
void infer_output_names(Graph& graph, const std::vector<ValueInfo>& inputs,
                        std::vector<ValueInfo>& outputs);

}  // namespace lowbit::graph
