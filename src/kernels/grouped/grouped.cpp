#include "kernels/grouped/grouped.h"

#include "kernels/body.h"
#include "kernels/output_stage/prefetch.h"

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
  S8 columns[4];
  LOWBIT_UNROLL
  for (size_t a = 0; a < 4; ++a) columns[a] = load<S8>(weights + a * kBytes);
  LOWBIT_UNROLL
  for (size_t p = 0; p < kTilePixels; ++p) {
    const U8 input = read_round<Rounds, Round>(tile.pixels[p] + offset);
    LOWBIT_UNROLL
    for (size_t a = 0; a < 4; ++a) tile.sums[p][a] = dot(tile.sums[p][a], input, columns[a]);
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

void convolve(const GroupedJob& job) {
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

}  // namespace

LOWBIT_DEFINE_KERNELS(GroupedKernels, grouped) = {
    .chunk_channels = kBytes, .most_rounds = 4, .convolve = convolve};

}  // namespace lowbit::kernels
