// The trait by which layers join a chain that runs by strips. See graph/traits.h.
#pragma once

#include "graph/graph.h"

namespace lowbit::graph {

/// Binds to a step with an ops::RowRule. Its operands are an image and perhaps a residual.
struct WorksByRows {
  /// The bytes of its weights, if it works by rows as it stands.
  virtual std::optional<size_t> row_weight_bytes(const Node& node) const = 0;
};

}  // namespace lowbit::graph
