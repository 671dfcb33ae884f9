// Choosing the scale with which a block of floats becomes s8 levels. For kernel bodies only.
#pragma once

#include "kernels/body.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

/// Combines each lane with those whose numbers differ from its own only in the bits of `Mask`.
template <int32_t Mask = ~0, typename Combine>
LOWBIT_INLINE I32 combine_across(I32 values, const Combine& combine) {
  LOWBIT_UNROLL
  for (int32_t distance = 1; distance < int32_t{kLanes}; distance *= 2) {
    if ((distance & Mask) == 0) continue;
    values = combine(values, permute_lanes(values, lane_numbers() ^ distance));
  }
  return values;
}

template <int32_t Mask = ~0>
LOWBIT_INLINE I32 add_across(I32 values) {
  return combine_across<Mask>(values,
                              [](I32 a, I32 b) LOWBIT_INLINE_LAMBDA { return wrapping_add(a, b); });
}

struct BlockScale {
  float factor;  ///< A level is `rne(x * factor)`.
  float scale;   ///< NaN unless the block is finite.
};

LOWBIT_INLINE BlockScale block_scale(const float* values, size_t count) {
  // As integers, magnitudes keep their order and a NaN is the largest.
  I32 bits{};
  for_each_piece<kLanes>(count, [&](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    bits = max(bits, as<I32>(load_lanes(values + at, lanes)) & INT32_MAX);
  });
  const float largest =
      as<F32>(combine_across(bits, [](I32 a, I32 b) LOWBIT_INLINE_LAMBDA { return max(a, b); }))[0];
  const float nan_unless_finite = largest * 0.0F;
  return {min(127.0F / largest, __FLT_MAX__), largest / 127.0F + nan_unless_finite};
}

/// Levels from -127 to 127, as bytes.
LOWBIT_INLINE U8 narrow_levels(I32 a, I32 b, I32 c, I32 d) {
  return narrow(a, b, c, d, splat(int16_t{128})) ^ 0x80;
}

}  // namespace
}  // namespace lowbit::kernels
