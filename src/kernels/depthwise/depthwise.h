// Depthwise convolution of any window, read through a table of pointers to input pixels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {

inline constexpr size_t kDepthwiseTilePixels = 8;

/// Consecutive pixels of one output row.
struct DepthwiseJob {
  const std::byte* const* entries;  ///< Each window's pixels, column by column.
  const std::byte** addresses;      ///< Room for the entries of as many windows, in whole tiles.
  size_t window_stride;
  size_t kernel_height;
  size_t kernel_width;
  const std::byte* padding;  ///< The entry that `input_offset` is not added to.
  size_t input_offset;
  size_t input_channels;
  /// For each output channel, its input channel; null if they are the same.
  const int32_t* sources;
  /// [tap][weights_stride], row-major taps: f32, or 16-bit integers zero-extended to 32 bits.
  const int32_t* weights;
  size_t weights_stride;
  const int32_t* initial_sums;
  const std::byte* upcoming_input;  ///< What the next row reads first; only fetched into cache.
  const OutputStage* stage;
  SumBlock output;  ///< A row for each pixel, with all channels. Its sums are not read.
};

/// By the input's type. Float sums are one chain of fused multiply-adds over the taps in row-major
/// order; s8 input is raised by 128.
struct DepthwiseKernels {
  using Convolve = void (*)(const DepthwiseJob&);

  Convolve from_f32;
  Convolve from_f16;
  Convolve from_u8;
  Convolve from_s8;
};

}  // namespace lowbit::kernels
