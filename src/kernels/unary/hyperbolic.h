// The hyperbolic functions and their inverses, in forms that neither cancel nor overflow early.
// For kernel bodies only.
#pragma once

#include "kernels/body.h"
#include "kernels/log1p.h"
#include "simd/math.h"

namespace lowbit::kernels {
namespace {

/// e^x / 2 for x >= 0, which is finite for a little longer than e^x.
LOWBIT_INLINE F32 half_exp(F32 x) {
  const SplitExp split = split_exp(min(splat(90.0F), x));
  return split.fraction() * power_of_two(split.exponent - 3) * 4.0F;
}

LOWBIT_INLINE F32 sinh(F32 x) {
  const F32 size = abs(x);
  const F32 square = x * x;
  // Taylor's series, where the difference of the exponentials would cancel.
  const F32 curve =
      polynomial(square, {1.0F / 39916800, 1.0F / 362880, 1.0F / 5040, 1.0F / 120, 1.0F / 6});
  const F32 half = half_exp(size);
  return with_sign_of(x, size < 1.0F ? fma(size * square, curve, size) : half - 0.25F / half);
}

LOWBIT_INLINE F32 cosh(F32 x) {
  const F32 half = half_exp(abs(x));
  return half + 0.25F / half;
}

/// log(1 + excess), where `1 + excess` approaches 2x as x grows and may overflow before x does.
LOWBIT_INLINE F32 log_towards_double(F32 x, F32 excess) {
  const I32 is_large = x > 0x1p30F;
  return log1p(is_large ? x : excess) + (is_large ? splat(kLn2High) : F32{});
}

LOWBIT_INLINE F32 asinh(F32 x) {
  const F32 size = abs(x);
  const F32 root = sqrt(fma(size, size, splat(1.0F)));
  return with_sign_of(x, log_towards_double(size, fma(size, size / (1.0F + root), size)));
}

LOWBIT_INLINE F32 acosh(F32 x) {
  const F32 above = x - 1.0F;
  const F32 result = log_towards_double(x, above + sqrt(fma(above, above, above + above)));
  return x < 1.0F ? splat(__builtin_nanf("")) : result;
}

LOWBIT_INLINE F32 atanh(F32 x) {
  const F32 size = abs(x);
  return with_sign_of(x, log1p((size + size) / (1.0F - size)) * 0.5F);
}

}  // namespace
}  // namespace lowbit::kernels
