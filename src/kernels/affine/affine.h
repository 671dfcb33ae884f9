// A scale and a bias for each column.
#pragma once

#include <cstddef>

#include "kernels/by_type.h"

namespace lowbit::kernels {

/// Weights are packed in tiles of this many columns: their scales and then their biases, or their
/// offsets, scales and shifts. The last tile is padded.
inline constexpr size_t kAffineTile = 16;

struct AffineRows {
  const void* input;
  void* output;            ///< May be `input`, with the same stride.
  ptrdiff_t input_stride;  ///< Between rows, in elements.
  ptrdiff_t output_stride;
  size_t rows;
  size_t columns;
  const float* weights;
  float low;
  float high;
};

struct AffineKernels {
  /// Gives `clamp(fma(input, scale, bias), low, high)`, computed in f32.
  ByFloatType<void(const AffineRows&)> rows;
  /// Gives `clamp((input + offset) * scale + shift, low, high)` for f32, rounding each step.
  void (*steps)(const AffineRows&);
};

}  // namespace lowbit::kernels
