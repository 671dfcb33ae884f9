#include "kernels/depthwise/interleaved.h"

#include "kernels/body.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// The channels whose sums wait for the output stage.
constexpr size_t kBlockChannels = 256;

template <size_t Rows>
void interleave(const std::byte* const* all_rows, size_t offset, size_t count, uint8_t flip,
                int32_t* band) {
  // Zips work within 16-byte blocks; dealing the lanes out to the blocks first puts that right.
  I32 deal{};
  LOWBIT_UNROLL
  for (size_t lane = 0; lane < kLanes; ++lane) {
    deal[lane] = static_cast<int32_t>(lane % 4 * (kLanes / 4) + lane / 4);
  }
  const std::byte* rows[Rows];
  LOWBIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) rows[r] = all_rows[r] + offset;

  for_each_piece<kBytes>(count, [&](size_t at, size_t bytes) LOWBIT_INLINE_LAMBDA {
    U8 in[kBandRows] = {};
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      in[r] = as<U8>(permute_lanes(as<I32>(load_bytes(rows[r] + at, bytes)), deal)) ^ flip;
    }
    const U8 low[] = {zip_in_blocks<1, false>(in[0], in[1]), zip_in_blocks<1, false>(in[2], in[3])};
    const U8 high[] = {zip_in_blocks<1, true>(in[0], in[1]), zip_in_blocks<1, true>(in[2], in[3])};
    store(band + at, zip_in_blocks<2, false>(low[0], low[1]));
    store(band + at + kLanes, zip_in_blocks<2, true>(low[0], low[1]));
    store(band + at + 2 * kLanes, zip_in_blocks<2, false>(high[0], high[1]));
    store(band + at + 3 * kLanes, zip_in_blocks<2, true>(high[0], high[1]));
  });
}

// One tile of pixels, for `channels` channels from `first` on. `Taps` is 0 if it is not a constant.
template <size_t Taps>
LOWBIT_INLINE void sum_tile(const InterleavedJob& job, const int32_t* bands, size_t first,
                            size_t channels, int32_t* out, size_t out_stride) {
  const size_t taps = Taps != 0 ? Taps : job.taps;
  for (size_t channel = first; channel < first + channels; channel += kLanes, out += kLanes) {
    I32 sums[kBandTilePixels];
    LOWBIT_UNROLL
    for (I32& sum : sums) sum = load<I32>(job.initial_sums + channel);
    _Pragma("GCC unroll 3") for (size_t tap = 0; tap < taps; ++tap) {
      const S8 weights = load<S8>(job.weights + tap * job.weights_stride + channel);
      const int32_t* column = bands + job.tap_offsets[tap] + channel;
      LOWBIT_UNROLL
      for (size_t p = 0; p < kBandTilePixels; ++p) {
        sums[p] = dot(sums[p], load<U8>(column + p * job.window_stride), weights);
      }
    }
    LOWBIT_UNROLL
    for (size_t p = 0; p < kBandTilePixels; ++p) store(out + p * out_stride, sums[p]);
  }
}

void convolve(const InterleavedJob& shared_job) {
  const InterleavedJob job = shared_job;  // A copy that stores cannot alias.
  alignas(kCacheLine) int32_t sums[kBandTilePixels * kBlockChannels];
  const SumBlock& all = job.output;
  SumBlock block = all;
  block.sums = sums;
  block.sums_stride = kBlockChannels;
  for (size_t first = 0; first < all.channels; first += kBlockChannels) {
    block.first_channel = all.first_channel + first;
    block.channels = min(kBlockChannels, all.channels - first);
    for (size_t pixel = 0; pixel < all.rows; pixel += kBandTilePixels) {
      block.rows = min(kBandTilePixels, all.rows - pixel);
      block.first_output = all.first_output + pixel * all.output_stride + first;
      const int32_t* bands = job.bands + pixel * job.window_stride;
      sum_tile<0>(job, bands, first, block.channels, sums, kBlockChannels);
      job.stage->write(*job.stage, block);
    }
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(InterleavedDepthwiseKernels, interleaved_depthwise) = {
    .interleave = {interleave<1>, interleave<2>, interleave<3>, interleave<4>},
    .convolve = convolve,
};

}  // namespace lowbit::kernels
