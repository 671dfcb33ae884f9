// Direct convolution for groups of 2 to 16 channels, where a vector covers several whole groups. A
// job is one chunk of neighbouring channels: four vectors of sums.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {

/// In 8 bits, a lane holds four channels and computes the outputs `4l` to `4l + 3` of the chunk in
/// four accumulators, so every multiplier of the dot product does useful work. In a group of
/// `rounds` lanes, lane `l` reads this lane in each round. Pairs of lanes read the same source,
/// because x86 can duplicate lanes as part of a load.
static constexpr size_t source_lane(size_t lane, size_t round, size_t rounds) {
  return rounds == 1 ? lane : (lane & ~size_t{1}) ^ round;
}

struct GroupedJob {
  const std::byte* input;  ///< The chunk's first channel; whole vectors are read at each tap.
  const size_t* pixel_offsets;
  const size_t* tap_offsets;
  size_t taps;
  size_t rounds;                ///< The lanes that a group's input takes: a power of two.
  const int32_t* initial_sums;  ///< [accumulator][lane]; floats start from zero.
  /// In 8 bits, [tap][round][accumulator][lane][4]. In f32, [vector][tap][round][lane].
  const std::byte* weights;
  const OutputStage* stage;
  SumBlock output;  ///< A row for each pixel. Its sums are not read.
};

/// A row of tiles of 2 x 2 outputs, for one chunk of a 3x3 layer whose groups are one or two
/// vectors of sums wide. It is computed as in kernels/winograd.
struct GroupedWinogradJob {
  const std::byte* input;  ///< The chunk's first channel in the first tile's first pixel.
  size_t row_stride;
  size_t pixel_stride;
  size_t group_vectors;
  const int16_t* weights;  ///< [half of the chunk][position][pair of inputs][output][2].
  const int32_t* initial_sums;
  const OutputStage* stage;
  SumBlock output;   ///< The upper row of pixels. Its sums are not read.
  size_t lower_row;  ///< The results from one row to the next, or 0 if there is no lower one.
};

/// One of these serves u8 x s8 and one f32.
struct GroupedKernels {
  size_t chunk_channels;
  size_t most_rounds;
  void (*convolve)(const GroupedJob&);
  /// Null where the dot product of bytes is the faster.
  void (*convolve_tiles)(const GroupedWinogradJob&) = nullptr;
};

}  // namespace lowbit::kernels
