// AArch64 without a dot-product instruction.
#pragma once

#include "simd/arm/vectors.h"

namespace lowbit::simd {
namespace {

constexpr bool kHasDotInstruction = false;

/// The first pair of bytes of each lane, and then the second pair of each.
LOWBIT_INLINE S8 split_pairs(S8 bytes) {
  return as<S8>(vuzp1q_s16(as<I16>(bytes), vrev32q_s16(as<I16>(bytes))));
}

// Two products of -128 overflow 16 bits, so each is widened alone.
LOWBIT_INLINE I32 add_split_products(I32 sums, S8 first_pairs, S8 second_pairs, S8 b) {
  const S8 split = split_pairs(b);
  sums = vpadalq_s16(sums, vmull_s8(vget_low_s8(first_pairs), vget_low_s8(split)));
  return vpadalq_s16(sums, vmull_high_s8(second_pairs, split));
}

LOWBIT_INLINE I32 dot(I32 sums, S8 a, S8 b) {
  return add_split_products(sums, split_pairs(a), split_pairs(a), b);
}

template <size_t Lane>
LOWBIT_INLINE I32 dot_lane(I32 sums, S8 a, S8 b) {
  const I16 pairs = as<I16>(a);
  return add_split_products(sums, as<S8>(splat(pairs[2 * Lane])),
                            as<S8>(splat(pairs[2 * Lane + 1])), b);
}

}  // namespace
}  // namespace lowbit::simd

#include "simd/arm/unsigned_dot.h"
