// Clamping to a range.
#pragma once

#include <cstddef>

#include "kernels/by_type.h"

namespace lowbit::kernels {

/// Gives `min(high, max(low, input))` for `count` elements; a NaN stays. `output` may be `input`.
/// For 8-bit types, the limits must be values of the type.
using Clip = void(const void* input, void* output, size_t count, float low, float high);

struct ClipKernels {
  ByComputeType<Clip> clip;
};

}  // namespace lowbit::kernels
