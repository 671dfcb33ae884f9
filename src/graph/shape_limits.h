#pragma once

#include "lowbit/tensor.h"

namespace lowbit::graph {

void check_rank(size_t rank);

/// Throws if the rank is too high, or if the shape is empty but would not fit the memory limit with
/// ones for its zeros. Operators walk and tabulate the other axes, which nothing else would bound.
/// Sizes may be `kUnknown`.
void check_limits(const Shape& shape);

}  // namespace lowbit::graph
