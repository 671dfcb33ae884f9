#include "kernels/blend/blend.h"

#include "kernels/body.h"
#include "kernels/byte_encoder.h"

namespace lowbit::kernels {
namespace {

/// Four vectors of floats make one of bytes.
using Block = F32[4];

/// Calls `body(part, first, count)` for each vector that holds some of `size` elements.
template <typename Body>
LOWBIT_INLINE void for_each_part(size_t size, const Body& body) {
  LOWBIT_UNROLL
  for (size_t part = 0; part < 4; ++part) {
    if (part * kLanes < size) body(part, part * kLanes, min(size - part * kLanes, kLanes));
  }
}

template <typename T>
LOWBIT_INLINE void add_weighted(Block& sums, const T* from, size_t size, float weight,
                                int32_t zero_point) {
  for_each_part(size, [&](size_t part, size_t first, size_t count) LOWBIT_INLINE_LAMBDA {
    const auto lanes = load_lanes(from + first, count);
    if constexpr (sizeof(T) == 1) {
      sums[part] = fma(to_float(lanes - zero_point), splat(weight), sums[part]);
    } else {
      sums[part] = fma(lanes, splat(weight), sums[part]);
    }
  });
}

LOWBIT_INLINE void store_floats(float* to, const Block& sums, size_t size) {
  for_each_part(size, [&](size_t part, size_t first, size_t count)
                          LOWBIT_INLINE_LAMBDA { store_lanes(to + first, sums[part], count); });
}

template <typename T>
LOWBIT_INLINE void store_block(T* to, const Block& sums, size_t size, const ByteEncoder& encode) {
  if constexpr (sizeof(T) == 1) {
    store_bytes(to, encode(sums[0], sums[1], sums[2], sums[3]), size);
  } else {
    store_floats(to, sums, size);
  }
}

template <typename T>
void blend_rows(const BlendRows& shared) {
  const BlendRows task = shared;
  for_each_piece<kBytes>(task.length, [&](size_t at, size_t size) LOWBIT_INLINE_LAMBDA {
    Block sums = {};
    if (task.accumulates) add_weighted(sums, task.output + at, size, 1, 0);
    for (size_t tap = 0; tap < task.tap_count; ++tap) {
      const T* from = static_cast<const T*>(task.input) + task.taps[tap].offset + at;
      add_weighted(sums, from, size, task.taps[tap].weight, task.zero_point);
    }
    store_floats(task.output + at, sums, size);
  });
}

/// With one channel, the lanes run along the pixels.
LOWBIT_INLINE F32 blend_lanes(const BlendPixels& task, size_t pixel, size_t count) {
  F32 sums{};
  for (size_t at = pixel; at < task.taps * task.pixels; at += task.pixels) {
    F32 values{};
    LOWBIT_UNROLL
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (lane < count) values[lane] = task.input[task.offsets[at + lane]];
    }
    sums = fma(values, load_lanes(task.weights + at, count), sums);
  }
  return sums;
}

__attribute__((noinline)) void blend_plane(const BlendPixels& task, size_t pixel, size_t size,
                                           Block& sums) {
  for_each_piece<kLanes>(size, [&](size_t first, size_t count) LOWBIT_INLINE_LAMBDA {
    sums[first / kLanes] = blend_lanes(task, pixel + first, count);
  });
}

template <typename T>
void blend_pixels(const BlendPixels& shared) {
  const BlendPixels task = shared;
  const ByteEncoder encode(task.range);
  T* to = static_cast<T*>(task.output);
  if (task.channels == 1) {
    return for_each_piece<kBytes>(task.pixels, [&](size_t at, size_t size) LOWBIT_INLINE_LAMBDA {
      Block sums = {};
      blend_plane(shared, at, size, sums);
      store_block(to + at, sums, size, encode);
    });
  }
  for (size_t pixel = 0; pixel < task.pixels; ++pixel, to += task.channels) {
    for_each_piece<kBytes>(task.channels, [&](size_t channel, size_t size) LOWBIT_INLINE_LAMBDA {
      Block sums = {};
      for (size_t at = pixel; at < task.taps * task.pixels; at += task.pixels) {
        add_weighted(sums, task.input + task.offsets[at] + channel, size, task.weights[at], 0);
      }
      store_block(to + channel, sums, size, encode);
    });
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(BlendKernels, blend) = {
    .rows = {blend_rows<float>, blend_rows<uint8_t>, blend_rows<int8_t>},
    .pixels = {blend_pixels<float>, blend_pixels<uint8_t>, blend_pixels<uint8_t>}};

}  // namespace lowbit::kernels
