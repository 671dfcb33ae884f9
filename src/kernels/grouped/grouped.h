// Direct 8-bit convolution for groups of 4, 8 or 16 channels.
//
// A vector of input bytes covers several whole groups, four channels to a lane. Lane `l` computes
// the outputs `4l` to `4l + 3` of that chunk of channels, in four accumulators, so every multiplier
// of the dot-product instruction does useful work. In a group of `quads` lanes, each lane meets the
// group's inputs in `quads` rounds; in round `r` it reads lane `source_lane(l, r, quads)`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {

/// Pairs of lanes read the same source, because x86 can duplicate lanes as part of a load.
static constexpr size_t source_lane(size_t lane, size_t round, size_t quads) {
  return quads == 1 ? lane : (lane & ~size_t{1}) ^ round;
}

struct GroupedJob {
  const std::byte* input;  ///< The chunk's first channel; a whole vector is read at each tap.
  const size_t* pixel_offsets;
  const size_t* tap_offsets;
  size_t taps;
  size_t quads;                 ///< 1, 2 or 4.
  const int32_t* initial_sums;  ///< [accumulator][lane].
  const int8_t* weights;        ///< [tap][round][accumulator][lane][4].
  const OutputStage* stage;
  SumBlock output;  ///< A row for each pixel. Its sums are not read.
};

struct GroupedKernels {
  size_t chunk_channels;
  void (*convolve)(const GroupedJob&);
};

}  // namespace lowbit::kernels
