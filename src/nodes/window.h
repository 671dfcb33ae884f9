// The attributes and the shape rule that convolutions and pools share.
#pragma once

#include "nodes/import.h"
#include "ops/conv/transposed_convolution.h"

namespace lowbit::nodes {

/// Reads `kernel_shape`, `strides`, `dilations`, `pads` and `auto_pad`.
ops::Window read_window(Attributes& attributes);

/// Also reads `output_padding` and `output_shape`.
ops::TransposedWindow read_transposed_window(Attributes& attributes);

/// The spatial sizes of weights in ONNX's layout. Throws if there are none.
Ints kernel_of(const Shape& weights);

/// The window with the kernel of the weights. Throws if they do not fit.
ops::TransposedWindow with_kernel(ops::TransposedWindow window, const Ints& kernel);

/// The channels-last output for an input that is known in part.
Shape windowed_shape(const ops::Window& window, const TensorType& input, int64_t channels);

}  // namespace lowbit::nodes
