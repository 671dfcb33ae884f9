// Reading an image between its pixels, as a weighted sum of taps: nearby pixels with their weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <type_traits>

#include "kernels/blend/blend.h"

namespace lowbit::ops {

using kernels::BlendTap;

struct WideTap {
  ptrdiff_t offset;
  double weight;
};

/// For images of f32 or f64.
template <typename T>
using Tap = std::conditional_t<std::is_same_v<T, float>, BlendTap, WideTap>;

/// Adds the weighted pixels to `sums`, or with `accumulates` false to zeros.
template <typename T>
void blend_pixels(const kernels::BlendKernels& kernels, const T* image,
                  std::span<const Tap<T>> taps, T* sums, size_t channels, bool accumulates) {
  if constexpr (std::is_same_v<T, float>) {
    kernels.rows.f32({image, taps.data(), taps.size(), sums, channels, 0, accumulates});
  } else {
    if (!accumulates) std::fill_n(sums, channels, 0.0);
    for (const auto [offset, weight] : taps) {
      for (size_t c = 0; c < channels; ++c)
        sums[c] = std::fma(weight, (image + offset)[c], sums[c]);
    }
  }
}

/// Moves the taps that have a weight to the front, and returns their number. The others would carry
/// a NaN or an infinity to results that do not depend on it.
template <typename AnyTap>
size_t keep_weighted_taps(AnyTap* taps, size_t count) {
  const auto is_idle = [](AnyTap tap) { return tap.weight == 0; };
  return static_cast<size_t>(std::remove_if(taps, taps + count, is_idle) - taps);
}

inline double linear_weight(double distance) { return std::max(1 - std::abs(distance), 0.0); }

/// Keys's cubic convolution kernel.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// Replaces each of `count` taps by its products with those of another axis, and returns the new
/// count, for which `taps` must have room.
template <typename AnyTap>
size_t cross_taps(AnyTap* taps, size_t count, std::span<const std::type_identity_t<AnyTap>> axis) {
  for (size_t i = count; i-- > 0;) {
    const AnyTap outer = taps[i];
    AnyTap* next = taps + i * axis.size();
    for (const AnyTap tap : axis) *next++ = {outer.offset + tap.offset, outer.weight * tap.weight};
  }
  return count * axis.size();
}

}  // namespace lowbit::ops
