// The weights with which an image is read between its pixels.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/blend/blend.h"

namespace lowbit::ops {

using kernels::BlendTap;

inline double linear_weight(double distance) { return std::max(1 - std::abs(distance), 0.0); }

/// Keys's cubic convolution kernel.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// Replaces each of `count` taps by its products with those of another axis, and returns the new
/// count, for which `taps` must have room.
inline size_t cross_taps(BlendTap* taps, size_t count, std::span<const BlendTap> axis) {
  for (size_t i = count; i-- > 0;) {
    const BlendTap outer = taps[i];
    BlendTap* next = taps + i * axis.size();
    for (const BlendTap tap : axis)
      *next++ = {outer.offset + tap.offset, outer.weight * tap.weight};
  }
  return count * axis.size();
}

}  // namespace lowbit::ops
