// Fourier transforms, and the windows and filters that go with them. The last axis of a signal has
// size 1 for real numbers, and 2 for complex ones.
#pragma once

#include "nodes/checks.h"
#include "ops/signal/filters.h"

namespace lowbit::nodes {

/// The inputs are the signal, perhaps the length, and the axis.
NewOp dft_op(bool is_inverse, bool is_one_sided);
/// The inputs are the signal and the step between frames; then perhaps the window and the length.
NewOp stft_op(bool is_one_sided);

/// The input is the size. It gives f64.
NewOp window_op(const ops::CosineWindow& window);
/// The inputs are the fields of `ops::MelSpec`. It gives f64.
NewOp mel_filters_op();

}  // namespace lowbit::nodes
