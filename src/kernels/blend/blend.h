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

/// Points of a grid from -1 to 1 over an image, as pairs of x and y.
struct BilinearPoints {
  const float* grid;
  size_t count;
  ptrdiff_t sizes[2];    ///< The width and the height, each below 2^31.
  ptrdiff_t strides[2];  ///< Likewise.
  bool aligns_corners;
  /// The lists of `BlendPixels`, with four taps.
  ptrdiff_t* offsets;
  float* weights;
  /// False for a point that lacks one of its four pixels, or has a weight of 0. Its offsets are 0.
  bool* is_whole;
};

struct BlendKernels {
  /// Positions and the weights along each axis are computed in f64.
  void (*bilinear_taps)(const BilinearPoints&);
  /// By the input's type: `output[i]` is the sum of `weight * input[offset + i]`.
  ByComputeType<void(const BlendRows&)> rows;
  /// By the output's type: channel `c` of a pixel is the sum of `weight * input[offset + c]`.
  ByComputeType<void(const BlendPixels&)> pixels;
};

}  // namespace lowbit::kernels
