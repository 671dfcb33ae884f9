// What reports say of the numbers that a node computes with.
#pragma once

#include <string>

#include "graph/graph.h"

namespace lowbit::graph {

/// Reads floats, but may round them to 8 bits and multiply in integers.
struct QuantizesInside {
  virtual bool multiplies_integers() const = 0;
};

/// Such as "int8" or "f32".
std::string precision_of(const Node& node);

}  // namespace lowbit::graph
