// Ways to combine many floats into one. For kernel bodies only.
//
// A kernel starts with `total = identity()`, computes `total = combine(total, enter(value))` for
// each value, and returns `leave(total)`.
#pragma once

#include "kernels/body.h"
#include "simd/math.h"

namespace lowbit::kernels {
namespace {

struct Sum {
  LOWBIT_INLINE static F32 identity() { return F32{}; }
  LOWBIT_INLINE static F32 enter(F32 value) { return value; }
  LOWBIT_INLINE static F32 leave(F32 value) { return value; }
  LOWBIT_INLINE F32 operator()(F32 a, F32 b) const { return a + b; }
};

/// The minimum; or the maximum, as the negated minimum of the negated values.
template <bool Maximum>
struct Extreme {
  LOWBIT_INLINE static F32 identity() { return splat(__builtin_inff()); }
  LOWBIT_INLINE static F32 enter(F32 value) { return Maximum ? -value : value; }
  LOWBIT_INLINE static F32 leave(F32 value) { return enter(value); }
  LOWBIT_INLINE F32 operator()(F32 a, F32 b) const { return minimum(a, b); }
};

}  // namespace
}  // namespace lowbit::kernels
