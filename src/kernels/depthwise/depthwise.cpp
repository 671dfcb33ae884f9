#include "kernels/depthwise/depthwise.h"

#include "kernels/body.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// The sums that wait for the output stage.
constexpr size_t kBlockSums = 512;

template <typename Element>
LOWBIT_INLINE I32 read(const std::byte* pixel, size_t channel, size_t count) {
  return as<I32>(load_lanes(reinterpret_cast<const Element*>(pixel) + channel, count));
}

template <>
LOWBIT_INLINE I32 read<int8_t>(const std::byte* pixel, size_t channel, size_t count) {
  return read<uint8_t>(pixel, channel, count) ^ 0x80;
}

template <typename Element>
LOWBIT_INLINE I32 add_product(I32 sums, I32 input, const int32_t* weights) {
  if constexpr (sizeof(Element) == 1) {
    return dot(sums, as<I16>(input), load<I16>(weights));
  } else {
    return as<I32>(fma(as<F32>(input), load<F32>(weights), as<F32>(sums)));
  }
}

LOWBIT_INLINE const std::byte* pixel_at(const DepthwiseJob& job, const std::byte* entry) {
  return entry + (entry == job.padding ? 0 : job.input_offset);
}

// `Vectors` vectors of channels of one window. `input(pixel, v)` reads vector `v`.
template <typename Element, size_t Vectors, typename Input>
LOWBIT_INLINE void sum_window(const DepthwiseJob& job, const std::byte* const* entries,
                              size_t channel, int32_t* out, const Input& input) {
  I32 sums[Vectors];
  LOWBIT_UNROLL
  for (size_t v = 0; v < Vectors; ++v) sums[v] = load<I32>(job.initial_sums + channel + v * kLanes);
  const int32_t* weights = job.weights + channel;
  for (size_t y = 0; y < job.kernel_height; ++y) {
    for (size_t x = 0; x < job.kernel_width; ++x, weights += job.weights_stride) {
      const std::byte* pixel = pixel_at(job, entries[x * job.kernel_height + y]);
      LOWBIT_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        sums[v] = add_product<Element>(sums[v], input(pixel, v), weights + v * kLanes);
      }
    }
  }
  LOWBIT_UNROLL
  for (size_t v = 0; v < Vectors; ++v) store(out + v * kLanes, sums[v]);
}

// The next three sum the channels `[first, first + count)` of one window.

template <typename Element>
LOWBIT_INLINE void sum_any(const DepthwiseJob& job, const std::byte* const* entries, size_t first,
                           size_t count, int32_t* out) {
  size_t at = 0;
  const auto sum = [&]<size_t Vectors>(size_t lanes) LOWBIT_INLINE_LAMBDA {
    sum_window<Element, Vectors>(job, entries, first + at, out + at,
                                 [&](const std::byte* pixel, size_t v) LOWBIT_INLINE_LAMBDA {
                                   return read<Element>(pixel, first + at + v * kLanes, lanes);
                                 });
    at += Vectors * kLanes;
  };
  while (at + 8 * kLanes <= count) sum.template operator()<8>(kLanes);
  if (at + 4 * kLanes <= count) sum.template operator()<4>(kLanes);
  if (at + 2 * kLanes <= count) sum.template operator()<2>(kLanes);
  while (at < count) sum.template operator()<1>(min(kLanes, count - at));
}

// The nine addresses stay in registers across the channels.
template <typename Element>
LOWBIT_INLINE void sum_3x3(const DepthwiseJob& job, const std::byte* const* entries, size_t first,
                           size_t count, int32_t* out) {
  const std::byte* pixels[9];
  LOWBIT_UNROLL
  for (size_t tap = 0; tap < 9; ++tap) pixels[tap] = pixel_at(job, entries[tap % 3 * 3 + tap / 3]);
  const int32_t* const initial_sums = job.initial_sums;
  const int32_t* const all_weights = job.weights;
  const size_t weights_stride = job.weights_stride;
  for_each_piece<kLanes>(count, [&](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    I32 sums = load<I32>(initial_sums + first + at);
    const int32_t* weights = all_weights + first + at;
    LOWBIT_UNROLL
    for (size_t tap = 0; tap < 9; ++tap, weights += weights_stride) {
      sums = add_product<Element>(sums, read<Element>(pixels[tap], first + at, lanes), weights);
    }
    store(out + at, sums);
  });
}

// With a channel multiplier, a vector of outputs draws on fewer inputs, which are spread over it.
template <typename Element>
LOWBIT_INLINE void sum_multiplied(const DepthwiseJob& job, const std::byte* const* entries,
                                  size_t first, size_t count, int32_t* out) {
  for (size_t at = 0; at < count; at += kLanes) {
    const int32_t source = job.sources[first + at];
    const I32 spread = load<I32>(job.sources + first + at) - source;
    const size_t lanes = min(kLanes, job.input_channels - static_cast<size_t>(source));
    sum_window<Element, 1>(job, entries, first + at, out + at,
                           [&](const std::byte* pixel, size_t /*v*/) LOWBIT_INLINE_LAMBDA {
                             return permute_lanes(
                                 read<Element>(pixel, static_cast<size_t>(source), lanes), spread);
                           });
  }
}

template <auto Sum>
void convolve_with(const DepthwiseJob& job) {
  alignas(kCacheLine) int32_t sums[kBlockSums];
  const SumBlock& all = job.output;
  SumBlock block = all;
  block.sums = sums;
  for (size_t first = 0; first < all.channels; first += kBlockSums) {
    block.first_channel = first;
    block.channels = min(kBlockSums, all.channels - first);
    block.sums_stride = (block.channels + kLanes - 1) / kLanes * kLanes;
    const size_t block_pixels = kBlockSums / block.sums_stride;
    for (size_t pixel = 0; pixel < all.rows; pixel += block_pixels) {
      block.rows = min(block_pixels, all.rows - pixel);
      block.first_output = all.first_output + pixel * all.output_stride + first;
      prefetch_output(*job.stage, block);
      for (size_t row = 0; row < block.rows; ++row) {
        Sum(job, job.entries + (pixel + row) * job.window_step, first, block.channels,
            sums + row * block.sums_stride);
      }
      job.stage->write(*job.stage, block);
    }
  }
}

template <typename Element>
void convolve(const DepthwiseJob& job) {
  if (job.sources != nullptr) return convolve_with<sum_multiplied<Element>>(job);
  if (job.kernel_height == 3 && job.kernel_width == 3) return convolve_with<sum_3x3<Element>>(job);
  convolve_with<sum_any<Element>>(job);
}

}  // namespace

LOWBIT_DEFINE_KERNELS(DepthwiseKernels, depthwise) = {
    .from_f32 = convolve<float>,
    .from_f16 = convolve<Half>,
    .from_u8 = convolve<uint8_t>,
    .from_s8 = convolve<int8_t>,
};

}  // namespace lowbit::kernels
