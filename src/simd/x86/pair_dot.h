// The dot products without VNNI, at either width. Follows ymm.h or zmm.h.
#pragma once

namespace lowbit::simd {
namespace {

constexpr bool kHasDotInstruction = false;
#define LOWBIT_HAS_QUICK_DOT 1

/// Keeps g++ from regrouping a chain of sums, which holds all their products at once and spills.
LOWBIT_INLINE I32 in_order(I32 sums) {
#if LOWBIT_VECTOR_BYTES == 32 || defined(__AVX512F__)
  asm("" : "+v"(sums));
#endif
  return sums;
}

LOWBIT_INLINE I32 dot(I32 sums, I16 a, I16 b) { return wrapping_add(sums, multiply_pairs(a, b)); }

LOWBIT_INLINE I32 dot(I32 sums, U8 a, S8 b) {
  sums = in_order(dot(sums, as<I16>(as<U16>(a) & 0xFF), as<I16>(as<U16>(b) << 8) >> 8));
  return in_order(dot(sums, as<I16>(as<U16>(a) >> 8), as<I16>(b) >> 8));
}

/// As `dot` at about twice the speed, but each pair of products saturates to 16 bits. That cannot
/// happen in a lane that `hot_lanes` does not report.
LOWBIT_INLINE I32 dot_quick(I32 sums, U8 a, S8 b) {
  return dot(sums, multiply_pairs(a, b), splat(int16_t{1}));
}

/// Nonzero in each lane where a pair of activations sums to more than 256. At 256, the products
/// with weights of -128 to 127 still lie within -32768 to 32512.
LOWBIT_INLINE I32 hot_lanes(U8 a) {
  return as<I32>(multiply_pairs(a, as<S8>(splat(uint8_t{1}))) > 256);
}

}  // namespace
}  // namespace lowbit::simd
