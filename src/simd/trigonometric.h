// Sine, cosine and tangent over the vector layer. An angle is reduced to whole quarter turns and a
// rest, for which two polynomials give the sine and the cosine.
#pragma once

#include "base/math/functions.h"
#include "simd/math.h"

namespace lowbit::simd {
namespace {

/// Up to here, f32 finds the quarter turns well enough to leave a rest below 0.96.
constexpr float kLargestVectorAngle = 0x1p22F;

struct ReducedAngle {
  U32 quarter_turns;  ///< Right modulo 4.
  F32 sine;           ///< Of the rest.
  F32 cosine;
};

/// For x from 0 to `kLargestVectorAngle`.
LOWBIT_INLINE ReducedAngle reduce_angle(F32 x) {
  constexpr float kHalfPiPieces[] = {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
  // The sum with `rounder` leaves n in the low bits.
  const F32 rounder = splat(0x1.8p23F);
  const F32 shifted = fma(x, splat(0.63661977F), rounder);
  const F32 n = shifted - rounder;
  // The first step is exact, and so is the second wherever it cancels. The rest is `r + r_low`.
  const F32 coarse = fma(n, splat(-kHalfPiPieces[0]), x);
  const F32 r = fma(n, splat(-kHalfPiPieces[1]), coarse);
  const F32 r_low = n * -kHalfPiPieces[2];
  // mpmath's `chebyfit` of (sin(r) - r) / r^3 and of (cos(r) - 1 + r^2 / 2) / r^4, in r^2.
  const F32 square = r * r;
  const F32 sine_curve =
      polynomial(square, {0x1.6bbb2ap-19F, -0x1.a00beep-13F, 0x1.111106p-7F, -0x1.555556p-3F});
  const F32 cosine_curve =
      polynomial(square, {0x1.99c568p-16F, -0x1.6c0e0ap-10F, 0x1.555552p-5F, -0.5F});
  return {as<U32>(shifted), r + fma(r * square, sine_curve, r_low),
          1.0F + fma(square, cosine_curve, -r * r_low)};
}

/// Negates the lanes in which the top bit of `flips` is set.
LOWBIT_INLINE F32 flip_signs(F32 x, U32 flips) {
  return as<F32>(as<U32>(x) ^ (flips & 0x80000000U));
}

LOWBIT_INLINE F32 sine_of(ReducedAngle angle, uint32_t further_quarter_turns) {
  const U32 turns = angle.quarter_turns + further_quarter_turns;
  return flip_signs(as<I32>(turns << 31) < 0 ? angle.cosine : angle.sine, turns << 30);
}

__attribute__((noinline, cold)) inline F32 redo_huge_angles(F32 x, F32 result,
                                                            double (*function)(double)) {
  for (size_t i = 0; i < kLanes; ++i) {
    if (__builtin_fabsf(x[i]) > kLargestVectorAngle) result[i] = static_cast<float>(function(x[i]));
  }
  return result;
}

/// Replaces only the lanes with a huge angle, so that no result depends on its neighbours.
LOWBIT_INLINE F32 with_huge_angles(F32 x, F32 result, double (*function)(double)) {
  return any(abs(x) > kLargestVectorAngle) ? redo_huge_angles(x, result, function) : result;
}

LOWBIT_INLINE F32 sin(F32 x) {
  return with_huge_angles(x, flip_signs(sine_of(reduce_angle(abs(x)), 0), as<U32>(x)), math::sin);
}

LOWBIT_INLINE F32 cos(F32 x) {
  return with_huge_angles(x, sine_of(reduce_angle(abs(x)), 1), math::cos);
}

LOWBIT_INLINE F32 tan(F32 x) {
  const ReducedAngle angle = reduce_angle(abs(x));
  const U32 odd = angle.quarter_turns << 31;
  const I32 is_odd = as<I32>(odd) < 0;
  const F32 ratio = (is_odd ? angle.cosine : angle.sine) / (is_odd ? angle.sine : angle.cosine);
  return with_huge_angles(x, flip_signs(ratio, odd ^ as<U32>(x)), math::tan);
}

}  // namespace
}  // namespace lowbit::simd
