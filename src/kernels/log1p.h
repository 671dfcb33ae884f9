// For kernel bodies only.
#pragma once

#include "kernels/body.h"
#include "simd/math.h"

namespace lowbit::kernels {
namespace {

/// log(1 + x), within 2 ULP.
LOWBIT_INLINE F32 log1p(F32 x) {
  const F32 sum = x + 1.0F;
  // The quotient makes up for what the sum lost; it is NaN where the logarithm is infinite.
  const F32 lost = (x - (sum - 1.0F)) / sum;
  return sum == 1.0F ? x : log(sum) + (abs(lost) < 1.0F ? lost : F32{});
}

}  // namespace
}  // namespace lowbit::kernels
