#include "kernels/grouped/grouped.h"

#include "kernels/body.h"
#include "kernels/output_stage/prefetch.h"
#include "simd/flipped_dot.h"
#if LOWBIT_HAS_QUICK_DOT
#include "kernels/grouped/winograd_tiles.h"
#endif

namespace lowbit::kernels {
namespace {

// Four accumulators a pixel and four vectors of weights: 28 of 32 registers, or 12 of 16. A dot
// product of several instructions needs more for itself.
constexpr size_t kTilePixels = kRegisters < 32 ? 2 : kHasDotInstruction ? 6 : 3;
// The output stage is called once for this many.
constexpr size_t kBlockPixels = 6;

template <size_t Rounds, size_t Round, size_t... Lane>
LOWBIT_INLINE U8 read_round(const std::byte* from) {
  if constexpr (sizeof...(Lane) < kLanes) {
    return read_round<Rounds, Round, Lane..., sizeof...(Lane)>(from);
  } else if constexpr (kLanes == 4 && Round >= 2) {
    // On Arm, g++ 12 would look these up in a table of two registers, and spill.
    return as<U8>(permute_lanes(load<I32>(from), I32{source_lane(Lane, Round, Rounds)...}));
  } else {
    const F32 lanes = load<F32>(from);
    return as<U8>(__builtin_shufflevector(lanes, lanes, source_lane(Lane, Round, Rounds)...));
  }
}

// Alternates the lanes of the low or high halves of two vectors.
template <bool High, size_t... Lane>
LOWBIT_INLINE I32 zip(I32 a, I32 b) {
  if constexpr (sizeof...(Lane) < kLanes) {
    return zip<High, Lane..., sizeof...(Lane)>(a, b);
  } else {
    return __builtin_shufflevector(a, b, (Lane % 2 * kLanes + Lane / 2 + High * kLanes / 2)...);
  }
}

struct Tile {
  const std::byte* pixels[kTilePixels];
  I32 sums[kTilePixels][4];
};

template <size_t Rounds, size_t Round = 0>
LOWBIT_INLINE void add_tap(Tile& tile, size_t offset, const std::byte* weights) {
  // The loops are nested so that the smaller set of operands stays in registers.
  constexpr size_t kHeldColumns = kTilePixels < 4 ? 1 : 4;
  LOWBIT_UNROLL
  for (size_t first = 0; first < 4; first += kHeldColumns) {
    LOWBIT_UNROLL
    for (size_t p = 0; p < kTilePixels; ++p) {
      const U8 input = read_round<Rounds, Round>(tile.pixels[p] + offset) ^ kDotFlip;
      LOWBIT_UNROLL
      for (size_t a = first; a < first + kHeldColumns; ++a) {
        tile.sums[p][a] = dot_flipped(tile.sums[p][a], input, load<S8>(weights + a * kBytes));
      }
    }
  }
  if constexpr (Round + 1 < Rounds) {
    // Keeps the compiler from holding every pixel's input in registers across rounds.
    asm volatile("" : "+r"(offset));
    add_tap<Rounds, Round + 1>(tile, offset, weights + 4 * kBytes);
  }
}

// A short last tile repeats its last pixel.
template <size_t Rounds>
[[gnu::noinline]] void accumulate(const GroupedJob& job, size_t first_pixel, int32_t* out) {
  Tile tile;
  LOWBIT_UNROLL
  for (size_t p = 0; p < kTilePixels; ++p) {
    tile.pixels[p] = job.input + job.pixel_offsets[min(first_pixel + p, job.output.rows - 1)];
    LOWBIT_UNROLL
    for (size_t a = 0; a < 4; ++a) tile.sums[p][a] = load<I32>(job.initial_sums + a * kLanes);
  }
  size_t tap = 0;
  do {
    add_tap<Rounds>(tile, job.tap_offsets[tap], job.weights + tap * Rounds * 4 * kBytes);
  } while (++tap < job.taps);

  LOWBIT_UNROLL
  for (size_t p = 0; p < kTilePixels; ++p, out += kBytes) {
    const I32(&sums)[4] = tile.sums[p];
    const I32 even[] = {zip<false>(sums[0], sums[2]), zip<true>(sums[0], sums[2])};
    const I32 odd[] = {zip<false>(sums[1], sums[3]), zip<true>(sums[1], sums[3])};
    store(out, zip<false>(even[0], odd[0]));
    store(out + kLanes, zip<true>(even[0], odd[0]));
    store(out + 2 * kLanes, zip<false>(even[1], odd[1]));
    store(out + 3 * kLanes, zip<true>(even[1], odd[1]));
  }
}

void convolve_flipped(const GroupedJob& job) {
  const auto accumulate_tile = job.rounds == 1   ? accumulate<1>
                               : job.rounds == 2 ? accumulate<2>
                                                 : accumulate<4>;
  alignas(kCacheLine) int32_t sums[kBlockPixels * kBytes];
  SumBlock block = job.output;
  block.sums = sums;
  block.sums_stride = kBytes;
  for (size_t first = 0; first < job.output.rows; first += kBlockPixels) {
    block.rows = min(kBlockPixels, job.output.rows - first);
    prefetch_output(*job.stage, block);
    for (size_t p = 0; p < block.rows; p += kTilePixels) {
      accumulate_tile(job, first + p, sums + p * kBytes);
    }
    job.stage->write(*job.stage, block);
    block.first_output += kBlockPixels * block.output_stride;
  }
}

void convolve(const GroupedJob& job) {
  if constexpr (kDotFlip == 0) return convolve_flipped(job);
  int32_t initial_sums[4 * kLanes];
  for (size_t a = 0; a < 4; ++a) {
    I32 sums = load<I32>(job.initial_sums + a * kLanes);
    for (size_t round = 0; round < job.taps * job.rounds; ++round) {
      sums = add_flip(sums, load<S8>(job.weights + (4 * round + a) * kBytes));
    }
    store(initial_sums + a * kLanes, sums);
  }
  GroupedJob flipped = job;
  flipped.initial_sums = initial_sums;
  convolve_flipped(flipped);
}

}  // namespace

LOWBIT_DEFINE_KERNELS(GroupedKernels, grouped) = {
    .chunk_channels = kBytes,
    .most_rounds = 4,
    .convolve = convolve,
#if LOWBIT_HAS_QUICK_DOT
    .convolve_tiles = convolve_tiles,
#endif
};

}  // namespace lowbit::kernels
