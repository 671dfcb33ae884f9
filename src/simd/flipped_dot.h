// The dot product of bytes at full speed where the hardware multiplies only signed ones:
//
//   dot(sums, a, b) == dot_flipped(add_flip(sums, b), a ^ kDotFlip, b)
//
// A loop flips each `a` once, and calls `add_flip` once for all the sums that share `b`. On other
// back ends both do nothing.
#pragma once

#include "simd/vector.h"

namespace lowbit::simd {
namespace {

#ifdef LOWBIT_HAS_SIGNED_DOT
constexpr uint8_t kDotFlip = 0x80;
using FlippedBytes = S8;
#else
constexpr uint8_t kDotFlip = 0;
using FlippedBytes = U8;
#endif

LOWBIT_INLINE I32 dot_flipped(I32 sums, U8 flipped, S8 b) {
  return dot(sums, as<FlippedBytes>(flipped), b);
}

LOWBIT_INLINE I32 add_flip(I32 sums, S8 b) {
  if constexpr (kDotFlip == 0) return sums;
  return wrapping_add(sums, -dot_flipped(I32{}, splat(kDotFlip), b));
}

}  // namespace
}  // namespace lowbit::simd
