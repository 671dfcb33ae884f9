#include "kernels/dynamic/dynamic.h"

#include "kernels/body.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

void widen_range(const float* values, size_t count, RangeBits& range) {
  U32 low{};
  I32 high{};
  for_each_piece<kLanes>(count, [&](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    const F32 piece = load_lanes(values + at, lanes);
    low = max(low, as<U32>(piece));
    high = max(high, as<I32>(piece));
  });
  for (size_t lane = 0; lane < kLanes; ++lane) {
    range.low = max<uint32_t>(range.low, low[lane]);
    range.high = max<int32_t>(range.high, high[lane]);
  }
}

// Magnitudes are in the order of their bits, which puts NaN above all.
LOWBIT_INLINE F32 larger_magnitude(F32 a, F32 b) { return as<F32>(max(as<I32>(a), as<I32>(b))); }

// Calls `body(vectors, offset, count)` on a row times its factors, four vectors at a time.
template <bool HasFactors, typename Body>
LOWBIT_INLINE void scan_row(const RowQuantization& how, const float* row, const Body& body) {
  for_each_piece<kBytes>(how.length, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    F32 vectors[4]{};
    LOWBIT_UNROLL
    for (size_t v = 0; v < 4; ++v) {
      const size_t lanes = lanes_in_part(count, v);
      if (lanes == 0) continue;
      vectors[v] = load_lanes(row + at + v * kLanes, lanes);
      if constexpr (HasFactors) vectors[v] *= load_lanes(how.factors + at + v * kLanes, lanes);
    }
    body(vectors, at, count);
  });
}

template <bool HasFactors>
LOWBIT_INLINE float row_scale(const RowQuantization& how, const float* row) {
  F32 peaks[4]{};
  scan_row<HasFactors>(how, row, [&](const F32* vectors, size_t, size_t) LOWBIT_INLINE_LAMBDA {
    LOWBIT_UNROLL
    for (size_t v = 0; v < 4; ++v) {
      peaks[v] = larger_magnitude(peaks[v], as<F32>(as<I32>(vectors[v]) & INT32_MAX));
    }
  });
  const float scale = combine_lanes(peaks, larger_magnitude) / how.limit;
  return scale < how.least_scale ? how.least_scale : scale;
}

template <bool HasFactors>
LOWBIT_INLINE void write_levels(const RowQuantization& how, const float* row, float scale,
                                uint8_t* levels) {
  if (__builtin_isfinite(scale) == 0) {
    __builtin_memset(levels, 0x80 ^ how.flip, how.length);
    return;
  }
  const float inverse = 1 / scale;
  const auto level = [&](F32 value) LOWBIT_INLINE_LAMBDA {
    return round_to_int(how.divides ? value / scale : value * inverse);
  };
  scan_row<HasFactors>(how, row, [&](const F32* v, size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const U8 bytes =
        narrow(level(v[0]), level(v[1]), level(v[2]), level(v[3]), splat(int16_t{128}));
    store_bytes(levels + at, bytes ^ splat(how.flip), count);
  });
}

// Each scale is found a row early, so that its divisions overlap other work.
template <bool HasFactors>
void quantize_rows_with(const RowQuantization& arguments, const float* values, size_t rows,
                        uint8_t* levels, float* scales) {
  const RowQuantization how = arguments;
  for (size_t next = 0; next <= rows; ++next) {
    if (next < rows) scales[next] = row_scale<HasFactors>(how, values + next * how.length);
    if (next == 0) continue;
    const size_t start = (next - 1) * how.length;
    write_levels<HasFactors>(how, values + start, scales[next - 1], levels + start);
  }
}

void quantize_rows(const RowQuantization& how, const float* values, size_t rows, uint8_t* levels,
                   float* scales) {
  (how.factors != nullptr ? quantize_rows_with<true> : quantize_rows_with<false>)(how, values, rows,
                                                                                  levels, scales);
}

void subtract_multiples(const int32_t* from, int32_t factor, const int32_t* values, size_t count,
                        int32_t* to) {
  for_each_piece<kLanes>(count, [=](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    const U32 multiples = as<U32>(load_lanes(values + at, lanes)) * static_cast<uint32_t>(factor);
    store_lanes(to + at, as<I32>(as<U32>(load_lanes(from + at, lanes)) - multiples), lanes);
  });
}

void scale(float factor, const float* values, size_t count, float* to) {
  for_each_piece<kLanes>(count, [=](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    store_lanes(to + at, factor * load_lanes(values + at, lanes), lanes);
  });
}

void sum_columns(const std::byte* panel, size_t steps, size_t columns, int32_t* sums) {
  for (size_t column = 0; column < columns; column += kLanes) {
    I32 total{};
    for (size_t step = 0; step < steps; ++step) {
      total = dot(total, splat(uint8_t{1}), load<S8>(panel + (step * columns + column) * 4));
    }
    store(sums + column, total);
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(DynamicKernels, dynamic) = {
    .widen_range = widen_range,
    .quantize_rows = quantize_rows,
    .subtract_multiples = subtract_multiples,
    .scale = scale,
    .sum_columns = sum_columns,
};

}  // namespace lowbit::kernels
