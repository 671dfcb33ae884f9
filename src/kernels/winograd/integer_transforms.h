// The transforms in integers. For kernel bodies only.
//
// All arithmetic wraps, so it is done in unsigned lanes. A transformed input is at most 100 x 255
// in magnitude, which fits 16 bits.
#pragma once

#include "kernels/winograd/tiles.h"

namespace lowbit::kernels {
namespace {

// F(4, 3) along one axis.

LOWBIT_INLINE void input_line(const U16 (&d)[6], U16 (&v)[6]) {
  const U16 far_even = d[4] - d[2];
  const U16 far_odd = d[3] - d[1];
  const U16 near_even = d[4] - (d[2] << 2);
  const U16 near_odd = d[3] - (d[1] << 2);
  const U16 twice_far_odd = far_odd + far_odd;
  v[0] = ((d[0] - d[2]) << 2) + far_even;
  v[1] = near_even + near_odd;
  v[2] = near_even - near_odd;
  v[3] = far_even + twice_far_odd;
  v[4] = far_even - twice_far_odd;
  v[5] = d[5] - d[3] - (far_odd << 2);
}

LOWBIT_INLINE void output_line(const U32 (&m)[6], U32 (&y)[4]) {
  const U32 near_even = m[1] + m[2];
  const U32 near_odd = m[1] - m[2];
  const U32 far_even = m[3] + m[4];
  const U32 twice_far_odd = (m[3] - m[4]) << 1;
  y[0] = m[0] + near_even + far_even;
  y[1] = near_odd + twice_far_odd;
  y[2] = near_even + (far_even << 2);
  y[3] = near_odd + ((twice_far_odd + m[5]) << 2);
}

template <size_t... Byte>
LOWBIT_INLINE U16 widen(U8 bytes) {
  if constexpr (sizeof...(Byte) < kBytes) {
    return widen<Byte..., sizeof...(Byte)>(bytes);
  } else {
    return as<U16>(__builtin_shufflevector(bytes, U8{}, (Byte % 2 * kBytes + Byte / 2)...));
  }
}

// Modulo 2^32, dividing by 9 is multiplying by its inverse. The shift then costs the top bits.
template <size_t Size>
LOWBIT_INLINE I32 without_factor(U32 scaled) {
  constexpr uint32_t kInverseOfNine = 0x38E38E39;
  return Size == 4 ? as<I32>(scaled) >> 2 : as<I32>(scaled * kInverseOfNine) >> 6;
}

template <size_t Size>
LOWBIT_INLINE void transform_input(const std::byte* from, size_t row_stride, size_t pixel_stride,
                                   size_t channels, std::byte* to, size_t position_stride) {
  const size_t to_next_row = row_stride - (Size - 1) * pixel_stride;
  for (size_t channel = 0; channel < channels; channel += kBytes / 2) {
    const std::byte* pixel = from + channel;
    std::byte* position = to + 2 * channel;
    transform<U16, Size, Size>(
        [](const auto& in, auto& out) LOWBIT_INLINE_LAMBDA { input_line(in, out); },
        [&](size_t x) LOWBIT_INLINE_LAMBDA {
          return widen(
              load_bytes(advance(pixel, x + 1 < Size ? pixel_stride : to_next_row), kBytes / 2));
        },
        [&](U16 value) LOWBIT_INLINE_LAMBDA { store(advance(position, position_stride), value); });
  }
}

template <size_t Size>
LOWBIT_INLINE bool transform_output(const std::byte* from, size_t position_stride, size_t channels,
                                    const int32_t* initial_sums, std::byte* to,
                                    size_t pixel_stride) {
  for (size_t channel = 0; channel < channels; channel += kLanes) {
    const std::byte* position = from + 4 * channel;
    std::byte* pixel = to + 4 * channel;
    const I32 initial = load<I32>(initial_sums + channel);
    transform<U32, Size, Size - 2>(
        [](const auto& in, auto& out) LOWBIT_INLINE_LAMBDA { output_line(in, out); },
        [&](size_t /*x*/)
            LOWBIT_INLINE_LAMBDA { return load<U32>(advance(position, position_stride)); },
        [&](U32 value) LOWBIT_INLINE_LAMBDA {
          store(advance(pixel, pixel_stride), wrapping_add(without_factor<Size>(value), initial));
        });
  }
  return true;
}

}  // namespace
}  // namespace lowbit::kernels
