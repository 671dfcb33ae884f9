#pragma once

#include <span>

#include "graph/graph.h"

namespace lowbit::nodes {

/// The operator for a chain of nodes with the trait WorksByRows. It prepares them at once, and
/// takes their operators away. Its inputs are the first node's image and the last one's residual.
graph::NewOp strips_op(std::span<graph::Node* const> chain);

}  // namespace lowbit::nodes
