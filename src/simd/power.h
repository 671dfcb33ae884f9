// Powers over the vector layer. x^y is 2^(y log2(x)). The product can reach 150, so it needs more
// bits than f32 has: both functions are computed in f64, and the result is rounded once.
#pragma once

#include "simd/math.h"

namespace lowbit::simd {
namespace {

LOWBIT_INLINE F32 cube(F32 x) {
  const F64 low = low_doubles(x);
  const F64 high = high_doubles(x);
  return from_doubles(low * low * low, high * high * high);
}

/// Unlike the root, a power takes -0 to 0 and -inf to inf.
LOWBIT_INLINE F32 half_power(F32 x) { return sqrt(x == -__builtin_inff() ? -x : x + 0.0F); }

/// The coefficients are listed from the highest power down. Even and odd powers are summed apart,
/// so that the CPU can work on both at once.
template <size_t Count>
LOWBIT_INLINE F64 polynomial(F64 x, const double (&coefficients)[Count]) {
  const F64 square = x * x;
  F64 sums[2] = {coefficients[0] - F64{}, coefficients[1] - F64{}};
  LOWBIT_UNROLL
  for (size_t i = 2; i < Count; ++i) sums[i % 2] = sums[i % 2] * square + coefficients[i];
  return sums[Count % 2] * x + sums[1 - Count % 2];
}

/// (2^n m)^y, for m between the roots of 1/2 and 2.
LOWBIT_INLINE F64 power_of_parts(F64 n, F64 m, F64 y) {
  using U64 = uint64_t __attribute__((vector_size(kBytes)));
  const F64 s = (m - 1.0) / (m + 1.0);
  // mpmath's `chebyfit` of log2(m) / s, in s^2.
  const F64 logarithm =
      n + s * polynomial(s * s, {0x1.21ad23db058a5p-2, 0x1.47959d3c06b02p-2, 0x1.a61a2cf64015cp-2,
                                 0x1.2776c295b26e5p-1, 0x1.ec709dc53a191p-1, 0x1.71547652b8252p1});
  // Beyond the limit, an f32 is zero or infinite. A NaN stays.
  const F64 limit = 200.0 - F64{};
  const F64 product = min(limit, max(-limit, y * logarithm));
  // The sum with `kRounder` leaves the biased exponent of the result in the low bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  const F64 shifted = product + kRounder;
  const F64 r = product - (shifted - kRounder);
  // mpmath's `chebyfit` of (2^r - 1) / r, for |r| up to 1/2.
  const F64 fraction =
      1.0 + r * polynomial(r, {0x1.63b2d7971923fp-20, 0x1.00c0e4e15189cp-16, 0x1.4308c7183d6a2p-13,
                               0x1.5d877598350dep-10, 0x1.3b2ab70ad2565p-7, 0x1.c6b08da70cce3p-5,
                               0x1.ebfbdff82a734p-3, 0x1.62e42fef9cc69p-1});
  return fraction * as<F64>(as<U64>(shifted) << 52);
}

/// For an x without a sign bit.
LOWBIT_INLINE F32 power_of_magnitude(F32 x, F32 y) {
  constexpr uint32_t kRootOfHalf = 0x3F3504F3;
  const I32 is_subnormal = x < 0x1p-126F;
  const U32 offset = as<U32>(is_subnormal ? x * 0x1p23F : x) - kRootOfHalf;
  const F32 m = as<F32>((offset & 0x7FFFFF) + kRootOfHalf);
  const F32 exponent = to_float((as<I32>(offset) >> 23) - (is_subnormal & 23));
  const F32 infinity = splat(__builtin_inff());
  const F32 n = x == 0.0F ? -infinity : (x < infinity ? exponent : x);
  const F32 result =
      from_doubles(power_of_parts(low_doubles(n), low_doubles(m), low_doubles(y)),
                   power_of_parts(high_doubles(n), high_doubles(m), high_doubles(y)));
  return ((x == 1.0F) | (y == 0.0F)) ? splat(1.0F) : result;
}

/// Zeros, infinities and NaN are treated as by C's `pow`. It is too long to inline at each use.
__attribute__((noinline)) inline F32 power(F32 x, F32 y) {
  F32 result = power_of_magnitude(abs(x), y);
  if (any(as<I32>(x) < 0)) {
    const I32 whole = round_to_int(y);
    const I32 is_whole = (to_float(whole) == y) | (abs(y) >= 0x1p31F);
    const I32 sign = as<I32>(x) & is_whole & as<I32>(as<U32>(whole) << 31);
    const I32 is_complex = (x < 0.0F) & (x > -__builtin_inff()) & ~is_whole;
    result = is_complex ? splat(__builtin_nanf("")) : as<F32>(as<I32>(result) | sign);
  }
  // These exponents have quicker kernels for whole tensors, which must give the same bits.
  if (any((y == 2.0F) | (y == 3.0F) | (y == 0.5F) | (y == -1.0F))) {
    result = y == 2.0F ? x * x : result;
    result = y == 3.0F ? cube(x) : result;
    result = y == 0.5F ? half_power(x) : result;
    result = y == -1.0F ? 1.0F / x : result;
  }
  return result;
}

}  // namespace
}  // namespace lowbit::simd
