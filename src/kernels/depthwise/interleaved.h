// 8-bit depthwise convolution on the four-way dot product.
//
// Up to four input rows are interleaved byte by byte into a "band", so that one lane holds one
// channel of a window's column. One instruction then covers that column, and neighbouring windows
// share the interleaving.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {

inline constexpr size_t kBandRows = 4;
inline constexpr size_t kMostBandChannels = 256;
/// `convolve` reads the bands of its pixels rounded up to a multiple of this, in whole vectors.
inline constexpr size_t kBandTilePixels = 8;

struct InterleavedJob {
  const int32_t* bands;
  size_t window_stride;       ///< In lanes, as are the offsets.
  const size_t* tap_offsets;  ///< One for each column of each band.
  size_t taps;
  size_t window_rows;
  size_t window_columns;
  const int32_t* weights;  ///< [tap][weights_stride][4 bytes], from the output's first channel on.
  size_t weights_stride;
  const int32_t* initial_sums;
  const OutputStage* stage;
  SumBlock output;  ///< A row for each pixel. Its sums are not read.
};

/// `cells` runs of `count` bytes, from `offset` on in each row, and the lanes that they go to.
struct BandRuns {
  size_t offset = 0;
  size_t count = 0;
  size_t cells = 1;
  size_t row_stride = 0;
  size_t band_stride = 0;
};

struct InterleavedDepthwiseKernels {
  /// A lane gets one byte of each row, lowest first, each `^ flip`. Up to kChannelSlack lanes after
  /// a run may be overwritten.
  using Interleave = void (*)(const std::byte* const* rows, BandRuns runs, uint8_t flip,
                              int32_t* band);

  Interleave interleave[kBandRows];  ///< By the number of rows, less one.
  void (*convolve)(const InterleavedJob&);
  uint8_t band_flip;  ///< `convolve` wants each u8 of a band with these bits flipped.
};

}  // namespace lowbit::kernels
