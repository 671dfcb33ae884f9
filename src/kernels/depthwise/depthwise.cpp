// The vector lanes run along the channels. Sums are computed for a tile of pixels and channels, and
// then handed to the output stage.
#include "kernels/depthwise/depthwise.h"

#include "kernels/body.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// A tile: the pixels and channels that are summed before the output stage is called.
constexpr size_t kTilePixels = kDepthwiseTilePixels;
constexpr size_t kTileChannels = 256;

template <typename Element>
using Sum = decltype(load_lanes(static_cast<const Element*>(nullptr)));

template <typename Element>
LOWBIT_INLINE Sum<Element> read(const std::byte* pixel, size_t channel) {
  return load_lanes(reinterpret_cast<const Element*>(pixel) + channel);
}

template <>
LOWBIT_INLINE I32 read<int8_t>(const std::byte* pixel, size_t channel) {
  return read<uint8_t>(pixel, channel) ^ 0x80;
}

template <typename Element>
LOWBIT_INLINE Sum<Element> add_product(Sum<Element> sums, Sum<Element> input,
                                       Sum<Element> weights) {
  if constexpr (sizeof(Element) == 1) {
    return dot(sums, as<I16>(input), as<I16>(weights));
  } else {
    return fma(input, weights, sums);
  }
}

void list_cells(const std::byte* row, const CellList& cells, const std::byte* padding,
                const std::byte** addresses) {
  using Addresses = uintptr_t __attribute__((vector_size(kBytes)));
  constexpr size_t kWidth = kBytes / sizeof(uintptr_t);
  const auto [count, begin, end, first_offset, step] = cells;
  const auto fill = [=](size_t from, size_t to, Addresses some, size_t increase)
                        LOWBIT_INLINE_LAMBDA {
                          for (; from < to; from += kWidth, some += increase) {
                            store(static_cast<void*>(addresses + from), some);
                          }
                        };
  Addresses inside{};
  LOWBIT_UNROLL
  for (size_t i = 0; i < kWidth; ++i) inside[i] = i * step;
  const Addresses outside = Addresses{} + reinterpret_cast<uintptr_t>(padding);
  fill(0, begin, outside, 0);
  fill(begin, end, inside + (reinterpret_cast<uintptr_t>(row) + first_offset), kWidth * step);
  fill(end, count, outside, 0);
}

// Up to kTilePixels neighbouring windows, and the channels `[first, first + channels)`.
struct Tile {
  const std::byte* const* entries;
  size_t pixels;
  size_t first;
  size_t channels;
  int32_t* sums;
  size_t sums_stride;
  size_t done;  // The job's results before this tile.
};

// `Vectors` vectors of channels from `at` on, of `Pixels` windows at a time, which share the
// weights. `input(pixel, v)` reads vector `v`.
template <typename Element, size_t Pixels, size_t Vectors, typename Input>
LOWBIT_INLINE void sum_windows(const DepthwiseJob& job, const Tile& tile, size_t at,
                               const Input& input) {
  using V = Sum<Element>;
  for (size_t first = 0; first < tile.pixels; first += Pixels) {
    V sums[Pixels][Vectors];
    LOWBIT_UNROLL
    for (size_t i = 0; i < Pixels * Vectors; ++i) {
      sums[i / Vectors][i % Vectors] =
          load<V>(job.initial_sums + tile.first + at + i % Vectors * kLanes);
    }
    const int32_t* weights = job.weights + tile.first + at;
    const size_t window_stride = job.window_stride;
    for (size_t y = 0; y < job.rows; ++y) {
      const std::byte* const* tap = tile.entries + first * window_stride + y * job.row_stride;
      for (size_t x = 0; x < job.kernel_width;
           ++x, weights += job.weights_stride, tap += job.tap_stride) {
        LOWBIT_UNROLL
        for (size_t p = 0; p < Pixels; ++p) {
          const std::byte* pixel = tap[p * window_stride];
          LOWBIT_UNROLL
          for (size_t v = 0; v < Vectors; ++v) {
            sums[p][v] =
                add_product<Element>(sums[p][v], input(pixel, v), load<V>(weights + v * kLanes));
          }
        }
      }
    }
    LOWBIT_UNROLL
    for (size_t p = 0; p < Pixels; ++p) {
      LOWBIT_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        store(tile.sums + (first + p) * tile.sums_stride + at + v * kLanes, sums[p][v]);
      }
    }
  }
}

template <typename Element, bool IsLone>
void sum_any(const DepthwiseJob& job, const Tile& tile) {
  size_t at = 0;
  const auto sum = [&]<size_t Vectors>() LOWBIT_INLINE_LAMBDA {
    const size_t channel = tile.first + at;
    sum_windows<Element, IsLone ? 1 : kTilePixels / min<size_t>(Vectors, 2), Vectors>(
        job, tile, at, [&](const std::byte* pixel, size_t v) LOWBIT_INLINE_LAMBDA {
          return read<Element>(pixel, channel + v * kLanes);
        });
    at += Vectors * kLanes;
  };
  constexpr size_t kMostVectors = IsLone ? 4 : kRegisters / 8;
  while (at + kMostVectors * kLanes <= tile.channels) sum.template operator()<kMostVectors>();
  while (at < tile.channels) sum.template operator()<1>();
}

// With a channel multiplier, a vector of outputs draws on fewer inputs, which are spread over it.
template <typename Element>
void sum_multiplied(const DepthwiseJob& job, const Tile& tile) {
  for (size_t at = 0; at < tile.channels; at += kLanes) {
    const int32_t* sources = job.sources + tile.first + at;
    const auto source = static_cast<size_t>(sources[0]);
    const I32 spread = load<I32>(sources) - sources[0];
    sum_windows<Element, 4, 1>(
        job, tile, at, [&](const std::byte* pixel, size_t /*v*/) LOWBIT_INLINE_LAMBDA {
          return as<Sum<Element>>(permute_lanes(as<I32>(read<Element>(pixel, source)), spread));
        });
  }
}

// Overlapping windows: each input vector is read once for all the windows of the tile that use it.
// A `Width` of 0 stands for any.
template <typename Element, size_t Width, size_t Stride>
LOWBIT_INLINE void add_sliding(const DepthwiseJob& job, const Tile& tile, size_t top) {
  using V = Sum<Element>;
  const size_t height = min(job.pass_rows, job.rows - top);
  const size_t row_stride = job.row_stride;

  // Large layers are limited by memory. So the next input is prefetched while this one is computed:
  // every second cache line, since the hardware fetches the lines between.
  constexpr size_t kFreshBytes = Stride * Stride * sizeof(Element);
  const std::byte* upcoming = job.upcoming_input + tile.done * kFreshBytes;
  const size_t weights_stride = job.weights_stride;
  const int32_t* first_weights = job.weights + top * job.kernel_width * weights_stride;
  const std::byte* const* first_row = tile.entries + top * row_stride;
  const size_t end = tile.first + tile.channels;
  int32_t* out = tile.sums;
  const size_t sums_stride = tile.sums_stride;
  for (size_t channel = tile.first; channel < end; channel += kLanes, out += kLanes) {
    V sums[kTilePixels];
    if (top == 0) {
      LOWBIT_UNROLL
      for (size_t at = 0; at < kTilePixels * kLanes * kFreshBytes; at += 2 * kCacheLine) {
        __builtin_prefetch(upcoming + at, 0, 2);
      }
      upcoming += kTilePixels * kLanes * kFreshBytes;
      LOWBIT_UNROLL
      for (V& sum : sums) sum = load<V>(job.initial_sums + channel);
    } else {
      LOWBIT_UNROLL
      for (size_t p = 0; p < kTilePixels; ++p) sums[p] = load<V>(out + p * sums_stride);
    }
    const int32_t* weights = first_weights + channel;
    const auto add_taps = [&]<size_t Count>(const std::byte* const* entry) LOWBIT_INLINE_LAMBDA {
      V taps[Count];
      LOWBIT_UNROLL
      for (size_t x = 0; x < Count; ++x, weights += weights_stride) taps[x] = load<V>(weights);
      LOWBIT_UNROLL
      for (size_t column = 0; column < (kTilePixels - 1) * Stride + Count; ++column) {
        asm("" : "+r"(entry));  // Or the compiler reads all the addresses first, and spills them.
        const V input = read<Element>(entry[column], channel);
        LOWBIT_UNROLL
        for (size_t x = 0; x < Count; ++x) {
          const size_t p = (column - x) / Stride;
          if (p < kTilePixels && p * Stride + x == column) {
            sums[p] = add_product<Element>(sums[p], input, taps[x]);
          }
        }
      }
    };
    const std::byte* const* row = first_row;
    for (size_t y = 0; y < height; ++y, row += row_stride) {
      if constexpr (Width > 0) {
        add_taps.template operator()<Width>(row);
      } else {
        const size_t width = job.kernel_width;
        size_t x = 0;
        for (; x + 5 <= width; x += 5) add_taps.template operator()<5>(row + x);
        for (; x + 2 <= width; x += 2) add_taps.template operator()<2>(row + x);
        if (x < width) add_taps.template operator()<1>(row + x);
      }
    }
    LOWBIT_UNROLL
    for (size_t p = 0; p < kTilePixels; ++p) store(out + p * sums_stride, sums[p]);
  }
}

template <typename Element, size_t Width, size_t Stride>
void sum_sliding(const DepthwiseJob& job, const Tile& tile) {
  size_t top = 0;
  do {
    add_sliding<Element, Width, Stride>(job, tile, top);
  } while ((top += job.pass_rows) < job.rows);
}

template <typename Element, size_t Stride>
auto choose_sliding(size_t width) {
  if (width == 3) return sum_sliding<Element, 3, Stride>;
  if (width == 5) return sum_sliding<Element, 5, Stride>;
  if (width == 7) return sum_sliding<Element, 7, Stride>;
  return sum_sliding<Element, 0, Stride>;
}

template <typename Element>
auto choose_sum(const DepthwiseJob& job) {
  if (job.sources != nullptr) return sum_multiplied<Element>;
  if (job.output.rows <= 2) return sum_any<Element, true>;
  if (job.tap_stride != 1 || job.window_stride > 2) return sum_any<Element, false>;
  return job.window_stride == 1 ? choose_sliding<Element, 1>(job.kernel_width)
                                : choose_sliding<Element, 2>(job.kernel_width);
}

template <typename Element>
void convolve(const DepthwiseJob& job) {
  const auto sum = choose_sum<Element>(job);
  alignas(kCacheLine) int32_t sums[kTilePixels * kTileChannels];
  const SumBlock& all = job.output;
  SumBlock block = all;
  block.sums = sums;
  for (size_t first = 0; first < all.channels; first += kTileChannels) {
    block.first_channel = first;
    block.channels = min(kTileChannels, all.channels - first);
    block.sums_stride = (block.channels + kLanes - 1) / kLanes * kLanes;
    // With few channels, several tiles share a call of the output stage.
    const size_t block_pixels = max<size_t>(kTileChannels / 2 / block.sums_stride, 1) * kTilePixels;
    for (size_t top = 0; top < all.rows; top += block_pixels) {
      block.rows = min(block_pixels, all.rows - top);
      block.first_output = all.first_output + top * all.output_stride + first;
      for (size_t row = 0; row < block.rows; row += kTilePixels) {
        const size_t pixel = top + row;
        sum(job, {job.addresses + pixel * job.window_stride, min(kTilePixels, block.rows - row),
                  first, block.channels, sums + row * block.sums_stride, block.sums_stride,
                  first * all.rows + pixel * block.channels});
      }
      job.stage->write(*job.stage, block);
    }
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(DepthwiseKernels, depthwise) = {
    .list_cells = list_cells,
    .from_f32 = convolve<float>,
    .from_f16 = convolve<Half>,
    .from_u8 = convolve<uint8_t>,
    .from_s8 = convolve<int8_t>,
};

}  // namespace lowbit::kernels
