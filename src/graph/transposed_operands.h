#pragma once

#include "graph/traits.h"

namespace lowbit::graph {

/// Reads and writes through strides, and so can do the work of the transposes around it. Both
/// functions change nothing if they decline.
struct AbsorbsTransposes {
  /// From now on the input arrives as it is before being transposed by `order`.
  virtual bool absorb_input_order(size_t input, const AxisOrder& order) = 0;
  /// From now on the only output is transposed by `order`.
  virtual bool absorb_output_order(const AxisOrder& order) = 0;
};

}  // namespace lowbit::graph
