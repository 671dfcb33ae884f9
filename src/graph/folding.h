// Constant folding: computing a node once, at load, when its inputs are already known.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace lowbit::graph {

/// Whether the node's results follow from constants and from shapes that are known.
bool is_foldable(const Node& node);

/// The results of a foldable node; none if the first would have more than `most_elements`.
std::vector<Tensor> folded(const Node& node, std::optional<size_t> most_elements = {});

/// Gives `value` its constant if a short chain of foldable nodes computes it, and returns whether
/// it has one. It is for importers that cannot wait for the passes, which later remove those nodes.
bool fold_early(Value& value);

}  // namespace lowbit::graph
