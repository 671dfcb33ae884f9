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

LOWBIT_INLINE F32 abs(F32 x) { return as<F32>(as<I32>(x) & INT32_MAX); }

/// `magnitude`, which has no sign bit, with that of `x`.
LOWBIT_INLINE F32 with_sign_of(F32 x, F32 magnitude) {
  return as<F32>(as<I32>(magnitude) | (as<I32>(x) & INT32_MIN));
}

/// Correctly rounded. Compilers turn the loop into one instruction.
LOWBIT_INLINE F32 sqrt(F32 x) {
  F32 root{};
  LOWBIT_UNROLL
  for (size_t i = 0; i < kLanes; ++i) root[i] = __builtin_sqrtf(x[i]);
  return root;
}

/// The coefficients are listed from the highest power down.
template <size_t Count>
LOWBIT_INLINE F32 polynomial(F32 x, const float (&coefficients)[Count]) {
  F32 sum = splat(coefficients[0]);
  LOWBIT_UNROLL
  for (size_t i = 1; i < Count; ++i) sum = fma(sum, x, splat(coefficients[i]));
  return sum;
}

constexpr float kLn2High = 0x1.62e43p-1F;
constexpr float kLn2Low = -0x1.05c61p-29F;

/// e^x as `2^exponent * (1 + rest * slope)`.
struct SplitExp {
  I32 exponent;
  F32 rest;
  F32 slope;

  LOWBIT_INLINE F32 fraction() const { return fma(slope, rest, splat(1.0F)); }
};

/// For |x| up to a few hundred.
LOWBIT_INLINE SplitExp split_exp(F32 x) {
  // x = n ln 2 + r. The sum with `rounder` leaves n in the low bits.
  const F32 rounder = splat(0x1.8p23F);
  const F32 shifted = fma(x, splat(0x1.715476p0F), rounder);
  const F32 n = shifted - rounder;
  const F32 r = fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), x));
  // From the minimax polynomial of e^r for |r| <= ln(2) / 2.
  return {as<I32>(as<U32>(shifted) - as<U32>(rounder)), r,
          polynomial(r, {0x1.6a2352p-10F, 0x1.123a6cp-7F, 0x1.5558f4p-5F, 0x1.55549p-3F,
                         0x1.fffffcp-2F, 1.0F})};
}

/// e^x, within 0.91 ULP over all floats, subnormal results included.
LOWBIT_INLINE F32 exp(F32 x) {
  const SplitExp split = split_exp(clamp(x, splat(-104.0F), splat(89.0F)));
  // 2^n may not fit one float. Masked scores multiply by zero, as underflowing is slow on x86.
  const I32 half = split.exponent >> 1;
  return split.fraction() * power_of_two(half) *
         (x <= -104.0F ? F32{} : power_of_two(split.exponent - half));
}

/// The same for x <= 0, but quicker, and 0 from about -87.7 down.
LOWBIT_INLINE F32 decay(F32 x) {
  const SplitExp split = split_exp(max(splat(-88.0F), x));
  return split.fraction() * power_of_two(split.exponent);
}

/// How far below zero `near_exp` works.
constexpr float kNearExpLimit = 86;

/// The bits of `exp` and `decay` from there up to 0, without their guards.
LOWBIT_INLINE F32 near_exp(F32 x) {
  const SplitExp split = split_exp(x);
  return split.fraction() * power_of_two(split.exponent);
}

/// e^x - 1 for x <= 0, without the cancellation near zero.
LOWBIT_INLINE F32 decay_minus_one(F32 x) {
  const SplitExp split = split_exp(max(splat(-32.0F), x));
  const F32 scale = power_of_two(split.exponent);
  return fma(scale * split.rest, split.slope, scale - 1.0F);
}

/// The natural logarithm, within 1 ULP.
LOWBIT_INLINE F32 log(F32 x) {
  // x = 2^n (1 + f), with 1 + f between the roots of 1/2 and 2.
  constexpr uint32_t kRootOfHalf = 0x3F3504F3;
  const I32 is_subnormal = x < 0x1p-126F;
  const U32 offset = as<U32>(is_subnormal ? x * 0x1p23F : x) - kRootOfHalf;
  const F32 n = to_float((as<I32>(offset) >> 23) - (is_subnormal & 23));
  const F32 f = as<F32>((offset & 0x7FFFFF) + kRootOfHalf) - 1.0F;
  // The minimax polynomial of (log(1 + f) - f) / f^2.
  const F32 curve = polynomial(
      f, {-0x1.3857cep-4F, 0x1.086ec4p-3F, -0x1.0f43aap-3F, 0x1.226c8ep-3F, -0x1.542536p-3F,
          0x1.99a422p-3F, -0x1.000434p-2F, 0x1.55555p-2F, -0x1.fffff8p-2F});
  const F32 result = fma(n, splat(kLn2High), fma(f * curve, f, fma(n, splat(kLn2Low), f)));
  const F32 infinity = splat(__builtin_inff());
  const F32 not_positive = x == 0.0F ? -infinity : splat(__builtin_nanf(""));
  return x > 0.0F ? (x < infinity ? result : infinity) : not_positive;
}

/// Within 3 ULP.
LOWBIT_INLINE F32 tanh(F32 x) {
  const F32 drop = decay_minus_one(abs(x) * -2.0F);
  return with_sign_of(x, abs(drop) / (drop + 2.0F));
}

/// 1 / (1 + e^-x), given `decay(-abs(x))`.
LOWBIT_INLINE F32 sigmoid_from(F32 x, F32 small) {
  return (x < 0.0F ? small : splat(1.0F)) / (small + 1.0F);
}

}  // namespace
}  // namespace lowbit::simd
