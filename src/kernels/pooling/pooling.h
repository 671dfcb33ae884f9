// Pooling of channels-last pixels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/by_type.h"
#include "kernels/byte_range.h"

namespace lowbit::kernels {

/// The taps of a window that lie inside the input, along one axis.
struct PoolTaps {
  size_t count;
  size_t stride;  ///< In elements.
};

/// Neighbouring output pixels whose windows are cut alike by the input's borders.
struct PoolRun {
  const void* input;  ///< The first tap of the first window.
  void* output;
  size_t pixels;
  size_t channels;
  size_t window_stride;  ///< In elements.
  PoolTaps depth;
  PoolTaps height;
  PoolTaps width;
};

struct AverageParams {
  double divisor;  ///< Floats give `sum / divisor`.
  /// 8-bit types encode `float(sum - offset) * factor`. Both integers must fit 32 bits.
  int32_t offset;
  float factor;
  ByteRange output;
};

struct PoolingKernels {
  ByComputeType<void(const PoolRun&)> max;
  /// Sums each row of a window from left to right, and then those sums in order.
  ByComputeType<void(const PoolRun&, const AverageParams&)> average;
  /// Averages f32 with the sums in f64, for windows so large that f32 would lose accuracy.
  void (*wide_average)(const PoolRun&, const AverageParams&);
};

}  // namespace lowbit::kernels
