#include "kernels/dynamic/dynamic.h"

#include "kernels/body.h"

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
    .subtract_multiples = subtract_multiples,
    .scale = scale,
    .sum_columns = sum_columns,
};

}  // namespace lowbit::kernels
