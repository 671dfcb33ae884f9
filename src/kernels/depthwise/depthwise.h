// Depthwise convolution of any window. It reads the input where it lies, through a small table of
// addresses that each job makes for its pixels, in which padding is one shared pixel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {

inline constexpr size_t kDepthwiseTilePixels = 8;

/// Evenly spaced cells of an input row, of which those from `begin` up to `end` are not padding.
struct CellList {
  size_t count;
  size_t begin;
  size_t end;
  size_t first_offset;  ///< Of the cell `begin` in its row, in bytes.
  size_t step;          ///< Likewise.
};

/// Evenly spaced pixels of one output row, in whole tiles.
struct DepthwiseJob {
  /// [row][row_stride]. Tap `x` of pixel `p` is at `p * window_stride + x * tap_stride`. A whole
  /// vector can be read from each channel.
  const std::byte* const* addresses;
  size_t row_stride;
  size_t window_stride;
  size_t tap_stride;
  size_t rows;
  size_t pass_rows;  ///< Overlapping windows take this many rows through all channels at a time.
  size_t kernel_width;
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

  /// It may write up to `kDepthwiseTilePixels` more addresses.
  void (*list_cells)(const std::byte* row, const CellList& cells, const std::byte* padding,
                     const std::byte** addresses);
  Convolve from_f32;
  Convolve from_f16;
  Convolve from_u8;
  Convolve from_s8;
};

}  // namespace lowbit::kernels
