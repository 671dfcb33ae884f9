// The dot product of unsigned with signed bytes, for back ends that have only `dot(I32, S8, S8)`.
// It takes two of those, so hot loops use simd/flipped_dot.h instead.
#pragma once

namespace lowbit::simd {
namespace {

#define LOWBIT_HAS_SIGNED_DOT

LOWBIT_INLINE I32 dot(I32 sums, U8 a, S8 b) {
  // a b = (a - 128) b - (-128) b.
  const I32 lost = dot(I32{}, as<S8>(splat(uint8_t{0x80})), b);
  return wrapping_add(dot(sums, as<S8>(a ^ 0x80), b), -lost);
}

}  // namespace
}  // namespace lowbit::simd
