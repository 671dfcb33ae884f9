// Fourier transforms of tensors of f32 or f64, computed in f64. Their last axis has size 1 for real
// numbers, and 2 for complex ones.
#pragma once

#include <optional>

#include "ops/step.h"

namespace lowbit::ops {

struct DftSpec {
  int64_t axis;
  /// The signal is cut or padded with zeros to it. By default it follows from the input.
  std::optional<int64_t> length;
  bool is_inverse;
  /// The signal is real, and its spectrum is only the bins up to half the length.
  bool is_one_sided;
};

/// A negative size stands for an unknown one, and the sizes that depend on it are -1.
Shape dft_shape(const DftSpec& spec, Shape input);
Step dft_step(DType type, const DftSpec& spec, const Shape& input);

struct StftSpec {
  int64_t hop;
  std::optional<int64_t> length;  ///< Of a frame. By default the window's, or else the signal's.
  bool is_one_sided;
};

/// The inputs are the signal, [batch, samples, 1 or 2] or [batch, samples], and perhaps the window.
/// The output is [batch, frames, bins, 2].
Step stft_step(DType type, const StftSpec& spec, std::span<const Shape> inputs);

}  // namespace lowbit::ops
