// Mathematical functions, written once over the vector layer so that every back end gives the same
// bits.
#pragma once

#include "simd/vector.h"

namespace lowbit::simd {
namespace {

/// The lesser value, whichever comes first: NaN if either is, and -0 is below +0.
LOWBIT_INLINE F32 minimum(F32 a, F32 b) { return as<F32>(as<I32>(min(a, b)) | as<I32>(min(b, a))); }

/// 2^n, for n from -126 to 127; zero for -127.
LOWBIT_INLINE F32 power_of_two(I32 n) { return as<F32>(as<U32>(n + 127) << 23); }

/// e^x, within 0.91 ULP over all floats, subnormal results included.
LOWBIT_INLINE F32 exp(F32 x) {
  // x = n ln 2 + r, with ln 2 in two parts. The sum with `rounder` leaves n in the low bits.
  const F32 bounded = clamp(x, splat(-104.0F), splat(89.0F));
  const F32 rounder = splat(0x1.8p23F);
  const F32 shifted = fma(bounded, splat(0x1.715476p0F), rounder);
  const F32 n = shifted - rounder;
  const F32 r = fma(n, splat(0x1.05c61p-29F), fma(n, splat(-0x1.62e43p-1F), bounded));

  // The minimax polynomial of e^r for |r| <= ln(2) / 2.
  F32 sum = splat(0x1.6a2352p-10F);
  sum = fma(sum, r, splat(0x1.123a6cp-7F));
  sum = fma(sum, r, splat(0x1.5558f4p-5F));
  sum = fma(sum, r, splat(0x1.55549p-3F));
  sum = fma(sum, r, splat(0x1.fffffcp-2F));
  sum = fma(sum, r, splat(1.0F));
  sum = fma(sum, r, splat(1.0F));

  // 2^n may not fit one float. Masked scores multiply by zero, as underflowing is slow on x86.
  const I32 exponent = as<I32>(as<U32>(shifted) - as<U32>(rounder));
  const I32 half = exponent >> 1;
  return sum * power_of_two(half) * (x <= -104.0F ? F32{} : power_of_two(exponent - half));
}

}  // namespace
}  // namespace lowbit::simd
