#include "kernels/winograd/winograd.h"

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

constexpr float kNear2 = kNearPoint * kNearPoint;
constexpr float kFar2 = kFarPoint * kFarPoint;

LOWBIT_INLINE F32 scaled_add(float factor, F32 value, F32 addend) {
  return fma(splat(factor), value, addend);
}

// The transforms along one axis.

LOWBIT_INLINE void input_line(const F32 (&d)[4], F32 (&v)[4]) {
  v[0] = d[0] - d[2];
  v[1] = d[2] + d[1];
  v[2] = d[2] - d[1];
  v[3] = d[3] - d[1];
}

LOWBIT_INLINE void output_line(const F32 (&m)[4], F32 (&y)[2]) {
  y[0] = m[0] + (m[1] + m[2]);
  y[1] = m[3] + (m[1] - m[2]);
}

LOWBIT_INLINE void input_line(const F32 (&d)[6], F32 (&v)[6]) {
  const F32 near_even = scaled_add(-kFar2, d[2], d[4]);
  const F32 near_odd = scaled_add(-kFar2, d[1], d[3]);
  const F32 far_even = scaled_add(-kNear2, d[2], d[4]);
  const F32 far_odd = scaled_add(-kNear2, d[1], d[3]);
  v[0] = scaled_add(kNear2 * kFar2, d[0], scaled_add(-(kNear2 + kFar2), d[2], d[4]));
  v[1] = scaled_add(kNearPoint, near_odd, near_even);
  v[2] = scaled_add(-kNearPoint, near_odd, near_even);
  v[3] = scaled_add(kFarPoint, far_odd, far_even);
  v[4] = scaled_add(-kFarPoint, far_odd, far_even);
  v[5] = scaled_add(kNear2 * kFar2, d[1], scaled_add(-(kNear2 + kFar2), d[3], d[5]));
}

LOWBIT_INLINE void output_line(const F32 (&m)[6], F32 (&y)[4]) {
  const F32 near_even = m[1] + m[2];
  const F32 near_odd = m[1] - m[2];
  const F32 far_even = m[3] + m[4];
  const F32 far_odd = m[3] - m[4];
  y[0] = m[0] + (near_even + far_even);
  y[1] = scaled_add(kFarPoint, far_odd, near_odd * kNearPoint);
  y[2] = scaled_add(kFar2, far_even, near_even * kNear2);
  y[3] = scaled_add(kFar2 * kFarPoint, far_odd, scaled_add(kNear2 * kNearPoint, near_odd, m[5]));
}

// Steps through memory with one address, where the compiler would keep dozens and spill them.
template <typename Pointer>
LOWBIT_INLINE Pointer advance(Pointer& address, size_t stride) {
  const Pointer now = address;
  address += stride;
  asm("" : "+r"(address));
  return now;
}

// Applies `line` to each row of `In` x `In` values from `read`, then to each column, and hands the
// `Out` x `Out` results to `write` column by column.
template <size_t In, size_t Out, typename Line, typename Read, typename Write>
LOWBIT_INLINE void transform(const Line& line, const Read& read, const Write& write) {
  F32 rows[In][Out];
  LOWBIT_UNROLL
  for (size_t y = 0; y < In; ++y) {
    F32 row[In];
    LOWBIT_UNROLL
    for (size_t x = 0; x < In; ++x) row[x] = read(x);
    line(row, rows[y]);
  }
  LOWBIT_UNROLL
  for (size_t x = 0; x < Out; ++x) {
    F32 column[In];
    F32 results[Out];
    LOWBIT_UNROLL
    for (size_t y = 0; y < In; ++y) column[y] = rows[y][x];
    line(column, results);
    LOWBIT_UNROLL
    for (size_t y = 0; y < Out; ++y) write(results[y]);
  }
}

// Each transform transposes, so positions run column by column and pixels row by row.
template <size_t Size>
void transform_input(const float* from, size_t row_stride, size_t pixel_stride, size_t channels,
                     float* to, size_t position_stride) {
  const size_t to_next_row = row_stride - (Size - 1) * pixel_stride;
  for (size_t channel = 0; channel < channels; channel += kLanes) {
    const float* pixel = from + channel;
    float* position = to + channel;
    transform<Size, Size>(
        [](const auto& in, auto& out) LOWBIT_INLINE_LAMBDA { input_line(in, out); },
        [&](size_t x) LOWBIT_INLINE_LAMBDA {
          return load<F32>(advance(pixel, x + 1 < Size ? pixel_stride : to_next_row));
        },
        [&](F32 value) LOWBIT_INLINE_LAMBDA { store(advance(position, position_stride), value); });
  }
}

template <size_t Size>
bool transform_output(const float* from, size_t position_stride, size_t channels, float* to,
                      size_t pixel_stride) {
  F32 zeros{};  // Until a value that is not finite makes it NaN.
  for (size_t channel = 0; channel < channels; channel += kLanes) {
    const float* position = from + channel;
    float* pixel = to + channel;
    F32 total{};
    transform<Size, Size - 2>(
        [](const auto& in, auto& out) LOWBIT_INLINE_LAMBDA { output_line(in, out); },
        [&](size_t /*x*/)
            LOWBIT_INLINE_LAMBDA { return load<F32>(advance(position, position_stride)); },
        [&](F32 value) LOWBIT_INLINE_LAMBDA {
          store(advance(pixel, pixel_stride), value);
          total += value;
        });
    zeros = fma(total, F32{}, zeros);
  }
  return !any(zeros != 0.0F);
}

}  // namespace

LOWBIT_DEFINE_KERNELS(WinogradKernels, winograd) = {
    .two = {transform_input<4>, transform_output<4>},
    .four = {transform_input<6>, transform_output<6>},
};

}  // namespace lowbit::kernels
