// AArch64 with the dot product of signed bytes.
#pragma once

#include "simd/arm/vectors.h"

namespace lowbit::simd {
namespace {

constexpr bool kHasDotInstruction = true;

// With the intrinsics, g++ 12 copies accumulators.

LOWBIT_INLINE I32 dot(I32 sums, S8 a, S8 b) {
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

template <size_t Lane>
LOWBIT_INLINE I32 dot_lane(I32 sums, S8 a, S8 b) {
  asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(b), "w"(a), "n"(Lane));
  return sums;
}

}  // namespace
}  // namespace lowbit::simd

#include "simd/arm/unsigned_dot.h"
