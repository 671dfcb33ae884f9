// AArch64 with the dot and matrix products of unsigned with signed bytes.
#pragma once

#include "simd/arm/vectors.h"

namespace lowbit::simd {
namespace {

constexpr bool kHasDotInstruction = true;
#define LOWBIT_HAS_MATRIX_DOT

// With the intrinsics, g++ 12 copies accumulators and spills.

LOWBIT_INLINE I32 dot(I32 sums, U8 a, S8 b) {
  asm("usdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

template <size_t Lane>
LOWBIT_INLINE I32 dot_lane(I32 sums, U8 a, S8 b) {
  asm("sudot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(b), "w"(a), "n"(Lane));
  return sums;
}

/// Adds to lane `2 i + j` the eight products of half `i` of `a` with half `j` of `b`.
LOWBIT_INLINE I32 dot_matrix(I32 sums, U8 a, S8 b) {
  asm("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

/// Exchanges the high half of `a` and the low half of `b`.
LOWBIT_INLINE void exchange_halves(I32& a, I32& b) {
  I32 spare;
  asm("zip2 %2.2d, %0.2d, %1.2d\n zip1 %0.2d, %0.2d, %1.2d\n mov %1.16b, %2.16b"
      : "+w"(a), "+w"(b), "=&w"(spare));
}

}  // namespace
}  // namespace lowbit::simd
