// A scale and a bias for each column.
#pragma once

#include <cstddef>

#include "kernels/by_type.h"

namespace lowbit::kernels {

/// Weights are packed as this many scales, then as many biases, and so on; the last tile is padded.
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
};

}  // namespace lowbit::kernels
