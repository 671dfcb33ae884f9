// The attributes and the shape rule that convolutions and pools share.
#pragma once

#include "nodes/import.h"
#include "ops/window.h"

namespace lowbit::nodes {

/// Reads `kernel_shape`, `strides`, `dilations`, `pads` and `auto_pad`.
ops::Window read_window(Attributes& attributes);

/// The channels-last output for an input that is known in part.
Shape windowed_shape(const ops::Window& window, const TensorType& input, int64_t channels);

}  // namespace lowbit::nodes
