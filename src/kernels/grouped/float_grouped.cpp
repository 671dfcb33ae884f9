// Narrow groups in f32. In round `r`, each lane reads channel `r` of its own group, so a sum is the
// GEMM's chain of fused multiply-adds, and no value meets another group's.
#include "kernels/body.h"
#include "kernels/grouped/grouped.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// A pixel takes a register for its sum and one for its input.
constexpr size_t kTilePixels = kRegisters >= 32 ? 8 : 6;
constexpr size_t kChunkChannels = 4 * kLanes;

template <size_t Rounds, size_t Round, size_t... Lane>
LOWBIT_INLINE F32 spread(F32 input) {
  if constexpr (sizeof...(Lane) < kLanes) {
    return spread<Rounds, Round, Lane..., sizeof...(Lane)>(input);
  } else {
    return __builtin_shufflevector(input, input, (Lane / Rounds * Rounds + Round)...);
  }
}

template <size_t Rounds, size_t Round = 0>
LOWBIT_INLINE void add_tap(F32 (&sums)[kTilePixels], const F32 (&inputs)[kTilePixels],
                           const std::byte* weights) {
  const F32 column = load<F32>(weights + Round * kBytes);
  LOWBIT_UNROLL
  for (size_t p = 0; p < kTilePixels; ++p) {
    sums[p] = fma(spread<Rounds, Round>(inputs[p]), column, sums[p]);
  }
  if constexpr (Round + 1 < Rounds) add_tap<Rounds, Round + 1>(sums, inputs, weights);
}

// A short last tile repeats its last pixel.
template <size_t Rounds>
[[gnu::noinline]] void accumulate(const GroupedJob& job, size_t first_pixel, float* out) {
  const std::byte* pixels[kTilePixels];
  LOWBIT_UNROLL
  for (size_t p = 0; p < kTilePixels; ++p) {
    pixels[p] = job.input + job.pixel_offsets[min(first_pixel + p, job.output.rows - 1)];
  }
  const std::byte* weights = job.weights;
  for (size_t channel = 0; channel < job.output.channels; channel += kLanes) {
    F32 sums[kTilePixels] = {};
    for (size_t tap = 0; tap < job.taps; ++tap, weights += Rounds * kBytes) {
      const size_t offset = job.tap_offsets[tap] + channel * sizeof(float);
      F32 inputs[kTilePixels];
      LOWBIT_UNROLL
      for (size_t p = 0; p < kTilePixels; ++p) inputs[p] = load<F32>(pixels[p] + offset);
      add_tap<Rounds>(sums, inputs, weights);
    }
    LOWBIT_UNROLL
    for (size_t p = 0; p < kTilePixels; ++p) store(out + p * kChunkChannels + channel, sums[p]);
  }
}

// Groups as wide as a vector use the GEMM instead.
template <size_t Rounds = kLanes / 2>
auto accumulate_for(size_t rounds) {
  if constexpr (Rounds > 2) {
    if (rounds < Rounds) return accumulate_for<Rounds / 2>(rounds);
  }
  return &accumulate<Rounds>;
}

void convolve(const GroupedJob& job) {
  const auto accumulate_tile = accumulate_for(job.rounds);
  alignas(kCacheLine) float sums[kTilePixels * kChunkChannels];
  SumBlock block = job.output;
  block.sums = sums;
  block.sums_stride = kChunkChannels;
  for (size_t first = 0; first < job.output.rows; first += kTilePixels) {
    block.rows = min(kTilePixels, job.output.rows - first);
    prefetch_output(*job.stage, block);
    accumulate_tile(job, first, sums);
    job.stage->write(*job.stage, block);
    block.first_output += kTilePixels * block.output_stride;
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(GroupedKernels, float_grouped) = {
    .chunk_channels = kChunkChannels, .most_rounds = kLanes / 2, .convolve = convolve};

}  // namespace lowbit::kernels
