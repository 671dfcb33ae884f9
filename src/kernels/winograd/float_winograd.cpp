#include "kernels/winograd/tiles.h"
#include "kernels/winograd/winograd.h"
#include "simd/math.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

constexpr float kNear2 = kNearPoint * kNearPoint;
constexpr float kFar2 = kFarPoint * kFarPoint;

LOWBIT_INLINE F32 scaled_add(float factor, F32 value, F32 addend) {
  return fma(splat(factor), value, addend);
}

// F(4, 3) along one axis.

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

template <size_t Size>
void transform_input(const std::byte* from, size_t row_stride, size_t pixel_stride, size_t channels,
                     std::byte* to, size_t position_stride) {
  const size_t to_next_row = row_stride - (Size - 1) * pixel_stride;
  for (size_t at = 0; at < channels * sizeof(float); at += kBytes) {
    const std::byte* pixel = from + at;
    std::byte* position = to + at;
    transform<F32, Size, Size>(
        [](const auto& in, auto& out) LOWBIT_INLINE_LAMBDA { input_line(in, out); },
        [&](size_t x) LOWBIT_INLINE_LAMBDA {
          return load<F32>(advance(pixel, x + 1 < Size ? pixel_stride : to_next_row));
        },
        [&](F32 value) LOWBIT_INLINE_LAMBDA { store(advance(position, position_stride), value); });
  }
}

template <size_t Size>
bool transform_output(const std::byte* from, size_t position_stride, size_t channels,
                      const int32_t* /*initial_sums*/, std::byte* to, size_t pixel_stride) {
  F32 zeros{};  // Until a value that is not finite makes it NaN.
  for (size_t at = 0; at < channels * sizeof(float); at += kBytes) {
    const std::byte* position = from + at;
    std::byte* pixel = to + at;
    F32 total{};
    transform<F32, Size, Size - 2>(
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

// Magnitudes order as their bits do, with NaN above infinity.
constexpr auto kLarger = [](F32 a, F32 b)
                             LOWBIT_INLINE_LAMBDA { return as<F32>(max(as<I32>(a), as<I32>(b))); };
constexpr auto kSmaller = [](F32 a, F32 b)
                              LOWBIT_INLINE_LAMBDA { return as<F32>(min(as<I32>(a), as<I32>(b))); };

LOWBIT_INLINE Levels measure_square(const std::byte* const (&pixels)[4], ChannelGains gains) {
  F32 peaks{};
  F32 floors[4] = {};
  for_each_piece<kLanes>(gains.channels, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 weak = load_lanes(gains.weak + at, count);
    F32 sizes[4];
    LOWBIT_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      sizes[i] = abs(load_lanes(reinterpret_cast<const float*>(pixels[i]) + at, count));
      floors[i] = kLarger(floors[i], sizes[i] * weak);
    }
    peaks =
        kLarger(peaks, combine_to_vector(sizes, kLarger) * load_lanes(gains.strong + at, count));
  });
  // Each quarter of the lanes comes to hold one pixel's floor.
  const F32 even = combine_pair<kLanes / 2>(floors[0], floors[2], kLarger);
  const F32 odd = combine_pair<kLanes / 2>(floors[1], floors[3], kLarger);
  const F32 each =
      combine_within<kLanes / 8>(combine_pair<kLanes / 4>(even, odd, kLarger), kLarger);
  const F32 halved = combine_pair<kLanes / 2>(each, each, kSmaller);
  return {kSmaller(combine_within<kLanes / 2>(peaks, kLarger), splat(__builtin_inff()))[0],
          combine_pair<kLanes / 4>(halved, halved, kSmaller)[0]};
}

void measure(const PixelSquares& squares, const ChannelGains& shared, Levels* levels) {
  const auto [upper, lower, columns, count] = squares;
  const ChannelGains gains = shared;
  for (size_t i = 0; i < count; ++i) {
    const size_t left = columns[2 * i];
    const size_t right = columns[2 * i + 1];
    levels[i] = measure_square({upper + left, upper + right, lower + left, lower + right}, gains);
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(WinogradKernels, float_winograd) = {
    .two = {transform_input<4>, transform_output<4>},
    .four = {transform_input<6>, transform_output<6>},
    .measure = measure,
};

}  // namespace lowbit::kernels
