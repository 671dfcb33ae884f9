// The traits by which padding moves into the window of a convolution. See graph/traits.h.
#pragma once

#include "graph/attributes.h"
#include "graph/graph.h"

namespace lowbit::graph {

/// May do nothing but put zeros around its first input.
struct PadsWithZeros {
  /// The cells before each axis and then those after, if the padding is zero to a node that reads
  /// the output as `encoding`.
  virtual std::optional<Ints> zero_padding(const Node& node, const Encoding& encoding) const = 0;
};

struct AbsorbsPadding {
  virtual bool absorb_padding(const Node& node, const Ints& padding) = 0;
};

}  // namespace lowbit::graph
