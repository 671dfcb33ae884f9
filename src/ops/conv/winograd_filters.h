// The filter transform that goes with kernels/winograd.
#pragma once

#include <cstddef>

#include "lowbit/tensor.h"

namespace lowbit::ops {

/// From plain 3x3 float filters, [outputs][positions][inputs] for tiles of `tile` x `tile` outputs.
/// Computed in f64 and rounded once.
Tensor transform_filters(const Tensor& filters, size_t tile);

}  // namespace lowbit::ops
