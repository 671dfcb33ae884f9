// Limits on shapes, which keep a damaged model from asking for unbounded work.
#pragma once

#include "lowbit/tensor.h"

namespace lowbit::graph {

void check_rank(size_t rank);

/// Throws if the rank is too high, or if the shape has a size of 0 and its other sizes alone would
/// exceed the memory limit. An empty tensor takes no memory, but operators still loop over those
/// other axes. Sizes may be `kUnknown`.
void check_limits(const Shape& shape);

}  // namespace lowbit::graph
