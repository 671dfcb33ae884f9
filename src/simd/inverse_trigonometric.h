// The inverses of sine, cosine and tangent over the vector layer. Each polynomial serves small
// arguments, and an identity brings the others there.
#pragma once

#include "simd/math.h"

namespace lowbit::simd {
namespace {

/// `quarter_turns * pi / 2 - angle`.
LOWBIT_INLINE F32 complement(F32 angle, float quarter_turns) {
  return (quarter_turns * 0x1.921fb6p0F - angle) + quarter_turns * -0x1.777a5cp-25F;
}

/// asin(x) for x up to 1/2, and from there on acos(x) / 2, which is asin(sqrt((1 - x) / 2)).
LOWBIT_INLINE F32 reduced_asin(F32 x) {
  const F32 square = x > 0.5F ? (1.0F - x) * 0.5F : x * x;
  const F32 r = x > 0.5F ? sqrt(square) : x;
  // mpmath's `chebyfit` of (asin(r) - r) / r^3, in r^2.
  return fma(r * square,
             polynomial(square, {0x1.13fed4p-5F, 0x1.18f91ep-6F, 0x1.fd8da2p-6F, 0x1.6d5bbap-5F,
                                 0x1.33343p-4F, 0x1.555554p-3F}),
             r);
}

LOWBIT_INLINE F32 asin(F32 x) {
  const F32 angle = reduced_asin(abs(x));
  return with_sign_of(x, abs(x) > 0.5F ? complement(angle + angle, 1) : angle);
}

LOWBIT_INLINE F32 acos(F32 x) {
  const F32 angle = reduced_asin(abs(x));
  const F32 outer = x < 0.0F ? complement(angle + angle, 2) : angle + angle;
  return abs(x) > 0.5F ? outer : complement(with_sign_of(x, angle), 1);
}

LOWBIT_INLINE F32 atan(F32 x) {
  const F32 size = abs(x);
  const F32 r = size > 1.0F ? 1.0F / size : size;
  const F32 square = r * r;
  // mpmath's `chebyfit` of (atan(r) - r) / r^3, in r^2.
  const F32 angle = fma(r * square,
                        polynomial(square, {-0x1.38de56p-9F, 0x1.ba9f66p-7F, -0x1.25dc12p-5F,
                                            0x1.0001c6p-4F, -0x1.6295f8p-4F, 0x1.c3f168p-4F,
                                            -0x1.246cd2p-3F, 0x1.99983cp-3F, -0x1.555554p-2F}),
                        r);
  return with_sign_of(x, size > 1.0F ? complement(angle, 1) : angle);
}

}  // namespace
}  // namespace lowbit::simd
