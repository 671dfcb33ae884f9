// Narrow groups by Winograd's F(2x2, 3x3), for CPUs that have to widen bytes in any case. A few
// tiles go through all three steps at once, in the first-level cache. For grouped.cpp only.
#pragma once

#include "kernels/grouped/grouped.h"
#include "kernels/output_stage/prefetch.h"
#include "kernels/winograd/integer_transforms.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kBlockTiles = 4;
constexpr size_t kPositions = 16;
// Half a chunk: one vector of 16-bit inputs, and two of sums.
constexpr size_t kHalfChannels = 2 * kLanes;

template <size_t GroupVectors>
[[gnu::noinline]] void multiply_positions(const int32_t (*inputs)[kBlockTiles][kLanes],
                                          const int16_t* weights, I32 (*products)[kBlockTiles][2]) {
  constexpr size_t kPairs = GroupVectors * kLanes / 2;
  for (size_t position = 0; position < kPositions; ++position) {
    I32 sums[kBlockTiles][2] = {};
    LOWBIT_UNROLL
    for (size_t pair = 0; pair < kPairs; ++pair, weights += 2 * kHalfChannels) {
      LOWBIT_UNROLL
      for (size_t i = 0; i < 2 * kBlockTiles; ++i) {
        const size_t v = i % 2;
        const I32 input = splat(inputs[position][i / 2][v / GroupVectors * kPairs + pair]);
        sums[i / 2][v] =
            in_order(dot(sums[i / 2][v], as<I16>(input), load<I16>(weights + v * 2 * kLanes)));
      }
    }
    LOWBIT_UNROLL
    for (size_t i = 0; i < 2 * kBlockTiles; ++i)
      products[position][i / 2][i % 2] = sums[i / 2][i % 2];
  }
}

void convolve_tiles(const GroupedWinogradJob& job) {
  alignas(kCacheLine) int32_t inputs[kPositions][kBlockTiles][kLanes] = {};
  I32 products[kPositions][kBlockTiles][2];
  alignas(kCacheLine) int32_t sums[kBlockTiles][2][2][kBytes];
  const auto multiply = job.group_vectors == 1 ? multiply_positions<1> : multiply_positions<2>;
  const size_t half_weights = kPositions * job.group_vectors * kLanes * kHalfChannels;
  const size_t all_tiles = (job.output.rows + 1) / 2;
  for (size_t first = 0; first < all_tiles; first += kBlockTiles) {
    const size_t tiles = min(kBlockTiles, all_tiles - first);
    for (size_t channel = 0; channel < job.output.channels; channel += kHalfChannels) {
      for (size_t tile = 0; tile < tiles; ++tile) {
        transform_input<4>(job.input + 2 * (first + tile) * job.pixel_stride + channel,
                           job.row_stride, job.pixel_stride, 1,
                           reinterpret_cast<std::byte*>(inputs[0][tile]), sizeof(inputs[0]));
      }
      multiply(inputs, job.weights + channel / kHalfChannels * half_weights, products);
      for (size_t tile = 0; tile < tiles; ++tile) {
        transform_output<4>(reinterpret_cast<const std::byte*>(products[0][tile]),
                            sizeof(products[0]), kHalfChannels, job.initial_sums + channel,
                            reinterpret_cast<std::byte*>(sums[tile][0][0] + channel),
                            sizeof(sums[0][0][0]));
      }
    }
    // One call for each pixel of a tile takes that pixel of all tiles.
    for (size_t pixel = 0; pixel < (job.lower_row != 0 ? 4 : 2); ++pixel) {
      SumBlock block = job.output;
      block.sums = sums[0][pixel / 2][pixel % 2];
      block.sums_stride = 4 * kBytes;
      block.rows = min(kBlockTiles, (job.output.rows + 1 - pixel % 2) / 2 - first);
      block.first_output +=
          pixel / 2 * job.lower_row + (2 * first + pixel % 2) * block.output_stride;
      block.output_stride *= 2;
      job.stage->write(*job.stage, block);
    }
  }
}

}  // namespace
}  // namespace lowbit::kernels
