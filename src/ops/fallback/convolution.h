// Convolutions of f64 in a fallback loop, with all tensors in ONNX's layout. Each sum is one chain
// of fused multiply-adds, to which the bias is added.
#pragma once

#include "ops/conv/transposed_convolution.h"

namespace lowbit::ops {

/// The inputs are the image, the weights and the bias, if any. `window` has the weights' kernel.
/// Only a transposed convolution reads its output's padding and sizes.
Step fallback_convolution_step(const TransposedWindow& window, bool is_transposed, int64_t groups,
                               std::span<const Shape> inputs);

}  // namespace lowbit::ops
