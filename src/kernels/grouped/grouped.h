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

/// One of these serves u8 x s8 and one f32.
struct GroupedKernels {
  size_t chunk_channels;
  size_t most_rounds;
  void (*convolve)(const GroupedJob&);
};

}  // namespace lowbit::kernels
