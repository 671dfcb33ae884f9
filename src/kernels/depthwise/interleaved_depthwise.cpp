#include "kernels/depthwise/interleaved.h"

#include "kernels/body.h"
#include "kernels/output_stage/prefetch.h"
#include "simd/flipped_dot.h"

namespace lowbit::kernels {
namespace {

template <size_t Rows>
void interleave(const std::byte* const* all_rows, BandRuns runs, uint8_t flip, int32_t* band) {
  // Interleaving instructions work within 16-byte blocks. Permuting the lanes across the blocks
  // first makes the result come out in order.
  I32 deal{};
  LOWBIT_UNROLL
  for (size_t lane = 0; lane < kLanes; ++lane) {
    deal[lane] = static_cast<int32_t>(lane % 4 * (kLanes / 4) + lane / 4);
  }
  const std::byte* rows[Rows];
  LOWBIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) rows[r] = all_rows[r] + runs.offset;

  size_t cell = 0;
  const auto piece = [&](size_t at, size_t bytes) LOWBIT_INLINE_LAMBDA {
    U8 in[kBandRows] = {};
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      in[r] = as<U8>(permute_lanes(as<I32>(load_bytes(rows[r] + cell + at, bytes)), deal)) ^ flip;
    }
    const U8 low[] = {zip_in_blocks<1, false>(in[0], in[1]), zip_in_blocks<1, false>(in[2], in[3])};
    const U8 high[] = {zip_in_blocks<1, true>(in[0], in[1]), zip_in_blocks<1, true>(in[2], in[3])};
    store(band + at, zip_in_blocks<2, false>(low[0], low[1]));
    store(band + at + kLanes, zip_in_blocks<2, true>(low[0], low[1]));
    store(band + at + 2 * kLanes, zip_in_blocks<2, false>(high[0], high[1]));
    store(band + at + 3 * kLanes, zip_in_blocks<2, true>(high[0], high[1]));
  };
  for (size_t left = runs.cells; left > 0;
       --left, cell += runs.row_stride, band += runs.band_stride) {
    for_each_piece<kBytes>(runs.count, piece);
  }
}

// Both sum one tile of a block; `bands` is at its first pixel.

void sum_any(const InterleavedJob& job, const int32_t* bands, const SumBlock& block, int32_t* out) {
  const size_t window_stride = job.window_stride;
  const size_t sums_stride = block.sums_stride;
  for (size_t channel = 0; channel < block.channels; channel += kLanes, out += kLanes) {
    I32 sums[kBandTilePixels];
    LOWBIT_UNROLL
    for (I32& sum : sums) sum = load<I32>(job.initial_sums + channel);
    const int32_t* tap_weights = job.weights + channel;
    size_t tap = 0;
    do {
      const S8 weights = load<S8>(tap_weights);
      const int32_t* column = bands + job.tap_offsets[tap] + channel;
      LOWBIT_UNROLL
      for (I32& sum : sums) {
        sum = dot_flipped(sum, load<U8>(column), weights);
        column += window_stride;
        asm("" : "+r"(column));  // One running address, where the compiler would keep eight.
      }
      tap_weights += job.weights_stride;
    } while (++tap < job.taps);
    LOWBIT_UNROLL
    for (size_t p = 0; p < kBandTilePixels; ++p) store(out + p * sums_stride, sums[p]);
  }
}

// Three neighbouring columns: each is read once for all the windows that use it.
template <size_t Stride>
void sum_three(const InterleavedJob& job, const int32_t* bands, const SumBlock& block,
               int32_t* out) {
  const size_t cell_stride = job.tap_offsets[1];
  const size_t sums_stride = block.sums_stride;
  const size_t end = block.channels;
  for (size_t channel = 0; channel < end; channel += kLanes, out += kLanes) {
    const I32 initial = load<I32>(job.initial_sums + channel);
    const int32_t* weights = job.weights + channel;
    const S8 taps[] = {load<S8>(weights), load<S8>(weights + job.weights_stride),
                       load<S8>(weights + 2 * job.weights_stride)};
    const int32_t* column = bands + channel;
    const auto next_column = [&]() LOWBIT_INLINE_LAMBDA {
      const U8 bytes = load<U8>(column);
      column += cell_stride;
      asm("" : "+r"(column));
      return bytes;
    };
    U8 left = next_column();
    U8 middle = Stride == 1 ? next_column() : U8{};
    int32_t* sums = out;
    LOWBIT_UNROLL
    for (size_t p = 0; p < kBandTilePixels; ++p, sums += sums_stride) {
      if (Stride == 2) middle = next_column();
      const U8 right = next_column();
      const I32 two = dot_flipped(dot_flipped(initial, left, taps[0]), middle, taps[1]);
      store(sums, dot_flipped(two, right, taps[2]));
      left = Stride == 1 ? middle : right;
      middle = right;
      asm("" : "+r"(sums));
    }
  }
}

// Reads each column of a tile once, and calls `add(pixel, tap, values)` for the windows that use
// it.
template <size_t Width, size_t Stride, typename Add>
LOWBIT_INLINE void slide(const int32_t* next, size_t cell_stride, const Add& add) {
  constexpr size_t kColumns = (kBandTilePixels - 1) * Stride + Width;
  LOWBIT_UNROLL
  for (size_t column = 0; column < kColumns; ++column, next += cell_stride) {
    asm("" : "+r"(next));
    const U16 values = load<U16>(next);
    LOWBIT_UNROLL
    for (size_t x = 0; x < Width; ++x) {
      const size_t p = (column - x) / Stride;
      if (p < kBandTilePixels && p * Stride + x == column) add(p, x, values);
    }
  }
}

#if LOWBIT_HAS_QUICK_DOT

// Without a dot product of bytes, the even and the odd rows of a band are widened apart. Here each
// column is widened once for all the windows that use it, and rows that a band lacks cost nothing.
template <size_t Width, size_t Stride>
void sum_wide(const InterleavedJob& job, const int32_t* bands, const SumBlock& block,
              int32_t* out) {
  const size_t cell_stride = job.tap_offsets[1];
  const size_t weights_stride = job.weights_stride;
  const size_t sums_stride = block.sums_stride;
  const size_t rows = job.window_rows;
  const size_t end = block.channels;
  for (size_t channel = 0; channel < end; channel += kLanes, out += kLanes) {
    I32 sums[kBandTilePixels];
    LOWBIT_UNROLL
    for (I32& sum : sums) sum = load<I32>(job.initial_sums + channel);
    const auto add_half = [&](size_t band, bool is_odd) LOWBIT_INLINE_LAMBDA {
      I16 taps[Width];
      LOWBIT_UNROLL
      for (size_t x = 0; x < Width; ++x) {
        const U16 pairs = load<U16>(job.weights + (band * Width + x) * weights_stride + channel);
        taps[x] = as<I16>(is_odd ? pairs : pairs << 8) >> 8;
      }
      slide<Width, Stride>(
          bands + job.tap_offsets[band * Width] + channel, cell_stride,
          [&](size_t p, size_t x, U16 pairs) LOWBIT_INLINE_LAMBDA {
            sums[p] = in_order(dot(sums[p], as<I16>(is_odd ? pairs >> 8 : pairs & 0xFF), taps[x]));
          });
    };
    for (size_t row = 0; row < rows; row += kBandRows) add_half(row / kBandRows, false);
    for (size_t row = 1; row < rows; row += kBandRows) add_half(row / kBandRows, true);
    LOWBIT_UNROLL
    for (size_t p = 0; p < kBandTilePixels; ++p) store(out + p * sums_stride, sums[p]);
  }
}

#else

template <size_t Width, size_t Stride>
void sum_wide(const InterleavedJob& job, const int32_t* bands, const SumBlock& block,
              int32_t* out) {
  const size_t cell_stride = job.tap_offsets[1];
  const size_t weights_stride = job.weights_stride;
  const size_t sums_stride = block.sums_stride;
  const size_t end = block.channels;
  for (size_t channel = 0; channel < end; channel += kLanes, out += kLanes) {
    I32 sums[kBandTilePixels];
    LOWBIT_UNROLL
    for (I32& sum : sums) sum = load<I32>(job.initial_sums + channel);
    const int32_t* weights = job.weights + channel;
    for (size_t first = 0; first < job.taps; first += Width) {
      S8 taps[Width];
      LOWBIT_UNROLL
      for (size_t x = 0; x < Width; ++x, weights += weights_stride) taps[x] = load<S8>(weights);
      slide<Width, Stride>(bands + job.tap_offsets[first] + channel, cell_stride,
                           [&](size_t p, size_t x, U16 values) LOWBIT_INLINE_LAMBDA {
                             sums[p] = dot_flipped(sums[p], as<U8>(values), taps[x]);
                           });
    }
    LOWBIT_UNROLL
    for (size_t p = 0; p < kBandTilePixels; ++p) store(out + p * sums_stride, sums[p]);
  }
}

#endif

auto choose_sum(const InterleavedJob& job) {
  [[maybe_unused]] const auto is = [&](size_t width, size_t stride) {
    return job.window_columns == width && job.window_stride == stride * job.tap_offsets[1];
  };
  if constexpr (LOWBIT_HAS_QUICK_DOT || kHasDotInstruction) {
    if (is(5, 1)) return sum_wide<5, 1>;
    if (is(5, 2)) return sum_wide<5, 2>;
    if (is(7, 1)) return sum_wide<7, 1>;
  }
  if (job.taps == 3 && job.tap_offsets[2] == 2 * job.tap_offsets[1]) {
    if (job.window_stride == job.tap_offsets[1]) return sum_three<1>;
    if (job.window_stride == job.tap_offsets[2]) return sum_three<2>;
  }
  return sum_any;
}

void convolve_flipped(const InterleavedJob& job) {
  const auto sum = choose_sum(job);
  alignas(kCacheLine) int32_t sums[kBandTilePixels * kMostBandChannels];
  SumBlock block = job.output;
  block.sums = sums;
  block.sums_stride = (block.channels + kLanes - 1) / kLanes * kLanes;
  const size_t block_pixels = kMostBandChannels / block.sums_stride * kBandTilePixels;
  for (size_t first = 0; first < job.output.rows; first += block_pixels) {
    block.rows = min(block_pixels, job.output.rows - first);
    for (size_t pixel = 0; pixel < block.rows; pixel += kBandTilePixels) {
      sum(job, job.bands + (first + pixel) * job.window_stride, block,
          sums + pixel * block.sums_stride);
    }
    job.stage->write(*job.stage, block);
    block.first_output += block_pixels * block.output_stride;
  }
}

void convolve(const InterleavedJob& job) {
  if constexpr (kDotFlip == 0) return convolve_flipped(job);
  int32_t initial_sums[kMostBandChannels];
  for (size_t channel = 0; channel < job.output.channels; channel += kLanes) {
    I32 sums = load<I32>(job.initial_sums + channel);
    for (size_t tap = 0; tap < job.taps; ++tap) {
      sums = add_flip(sums, load<S8>(job.weights + tap * job.weights_stride + channel));
    }
    store(initial_sums + channel, sums);
  }
  InterleavedJob flipped = job;
  flipped.initial_sums = initial_sums;
  convolve_flipped(flipped);
}

}  // namespace

LOWBIT_DEFINE_KERNELS(InterleavedDepthwiseKernels, interleaved_depthwise) = {
    .interleave = {interleave<1>, interleave<2>, interleave<3>, interleave<4>},
    .convolve = convolve,
    .band_flip = kDotFlip,
};

}  // namespace lowbit::kernels
