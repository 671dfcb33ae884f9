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

/// With few channels, the lanes run along the pixels.
LOWBIT_INLINE F32 blend_lanes(const BlendPixels& task, size_t channel, size_t pixel, size_t count) {
  F32 sums{};
  for (size_t at = pixel; at < task.taps * task.pixels; at += task.pixels) {
    F32 values{};
    LOWBIT_UNROLL
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (lane < count) values[lane] = (task.input + channel)[task.offsets[at + lane]];
    }
    sums = fma(values, load_lanes(task.weights + at, count), sums);
  }
  return sums;
}

__attribute__((noinline)) void blend_plane(const BlendPixels& task, size_t channel, size_t pixel,
                                           size_t size, Block& sums) {
  for_each_piece<kLanes>(size, [&](size_t first, size_t count) LOWBIT_INLINE_LAMBDA {
    sums[first / kLanes] = blend_lanes(task, channel, pixel + first, count);
  });
}

template <typename T>
void blend_pixels(const BlendPixels& shared) {
  const BlendPixels task = shared;
  const ByteEncoder encode(task.range);
  T* to = static_cast<T*>(task.output);
  if (task.channels < 4) {
    return for_each_piece<kBytes>(task.pixels, [&](size_t at, size_t size) LOWBIT_INLINE_LAMBDA {
      for (size_t channel = 0; channel < task.channels; ++channel) {
        Block sums = {};
        blend_plane(shared, channel, at, size, sums);
        T plane[kBytes];
        store_block(task.channels == 1 ? to + at : plane, sums, size, encode);
        for (size_t i = 0; task.channels > 1 && i < size; ++i) {
          to[(at + i) * task.channels + channel] = plane[i];
        }
      }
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

/// Where some points lie along one axis.
struct AxisTaps {
  I32 cells;
  F32 shares[2];  ///< Of that cell and the next. Unless both are positive, a pixel is lacking.
};

LOWBIT_INLINE AxisTaps axis_taps(F32 coordinates, ptrdiff_t size, bool aligns_corners) {
  using Cells = int32_t __attribute__((vector_size(kBytes / 2)));
  const auto length = static_cast<double>(size);
  Cells cells[2];
  F64 shares[2][2];
  LOWBIT_UNROLL
  for (size_t half = 0; half < 2; ++half) {
    const F64 shifted = (half == 0 ? low_doubles(coordinates) : high_doubles(coordinates)) + 1;
    F64 at = aligns_corners ? shifted / 2 * (length - 1) : (shifted * length - 1) / 2;
    at = at > 0 && at < length - 1 ? at : F64{};
    cells[half] = __builtin_convertvector(at, Cells);
    const F64 cell = __builtin_convertvector(cells[half], F64);
    shares[0][half] = 1 - (at - cell);
    shares[1][half] = 1 - (cell + 1 - at);
  }
  return {load<I32>(cells),
          {from_doubles(shares[0][0], shares[0][1]), from_doubles(shares[1][0], shares[1][1])}};
}

template <size_t Axis, size_t... Lane>
LOWBIT_INLINE F32 coordinates_of(F32 first, F32 second) {
  if constexpr (sizeof...(Lane) < kLanes) {
    return coordinates_of<Axis, Lane..., sizeof...(Lane)>(first, second);
  } else {
    return __builtin_shufflevector(first, second, (2 * Lane + Axis)...);
  }
}

void bilinear_taps(const BilinearPoints& shared) {
  const BilinearPoints task = shared;
  for_each_piece<kLanes>(task.count, [&](size_t first, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 low = load_lanes(task.grid + 2 * first, min(2 * count, kLanes));
    const F32 high = load_lanes(task.grid + 2 * first + kLanes, max(2 * count, kLanes) - kLanes);
    const AxisTaps x = axis_taps(coordinates_of<0>(low, high), task.sizes[0], task.aligns_corners);
    const AxisTaps y = axis_taps(coordinates_of<1>(low, high), task.sizes[1], task.aligns_corners);
    const I32 is_whole = min(min(x.shares[0], x.shares[1]), min(y.shares[0], y.shares[1])) > 0;
    LOWBIT_UNROLL
    for (size_t tap = 0; tap < 4; ++tap) {
      store_lanes(task.weights + tap * task.count + first, y.shares[tap / 2] * x.shares[tap % 2],
                  count);
    }
    for (size_t i = 0; i < count; ++i) {
      const ptrdiff_t mask = is_whole[i];
      const ptrdiff_t corner = x.cells[i] * task.strides[0] + y.cells[i] * task.strides[1];
      task.is_whole[first + i] = mask != 0;
      LOWBIT_UNROLL
      for (ptrdiff_t tap = 0; tap < 4; ++tap) {
        task.offsets[tap * task.count + first + i] =
            (corner + tap % 2 * task.strides[0] + tap / 2 * task.strides[1]) & mask;
      }
    }
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(BlendKernels, blend) = {
    .bilinear_taps = bilinear_taps,
    .rows = {blend_rows<float>, blend_rows<uint8_t>, blend_rows<int8_t>},
    .pixels = {blend_pixels<float>, blend_pixels<uint8_t>, blend_pixels<uint8_t>}};

}  // namespace lowbit::kernels
