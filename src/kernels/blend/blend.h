// Weighted sums of rows and of pixels, for resizing and sampling images. Each sum is one chain of
// fused multiply-adds in f32, in the order of its taps.
#pragma once

#include <cstddef>

#include "kernels/by_type.h"
#include "kernels/byte_range.h"

namespace lowbit::kernels {

struct BlendTap {
  ptrdiff_t offset;  ///< In elements.
  float weight;
};

struct BlendRows {
  const void* input;
  const BlendTap* taps;
  size_t tap_count;
  float* output;
  size_t length;
  int32_t zero_point;  ///< Subtracted from 8-bit elements.
  bool accumulates;    ///< The sums start from the output, not from zero.
};

/// Both lists hold the first tap of every pixel, then the second, and so on.
struct BlendPixels {
  const float* input;
  const ptrdiff_t* offsets;
  const float* weights;
  size_t taps;
  size_t pixels;
  size_t channels;
  void* output;
  ByteRange range;  ///< For 8-bit output.
};

struct BlendKernels {
  /// By the input's type: `output[i]` is the sum of `weight * input[offset + i]`.
  ByComputeType<void(const BlendRows&)> rows;
  /// By the output's type: channel `c` of a pixel is the sum of `weight * input[offset + c]`.
  ByComputeType<void(const BlendPixels&)> pixels;
};

}  // namespace lowbit::kernels
