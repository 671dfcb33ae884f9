// Multiplies each column of a matrix by its own scale, and adds its own bias.
#pragma once

#include <cstddef>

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
  using Function = void(const AffineRows&);

  /// Give `clamp(fma(input, scale, bias), low, high)`, computed in f32.
  Function* fused_f32;
  Function* fused_f16;
  /// Gives `clamp((input + offset) * scale + shift, low, high)` for f32, rounding each operation.
  Function* unfused;
};

}  // namespace lowbit::kernels
