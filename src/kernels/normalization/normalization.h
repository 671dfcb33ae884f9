// Normalising a row: `fma((x - mean) * factor, scale, shift)`.
#pragma once

#include <cstddef>

#include "kernels/by_type.h"

namespace lowbit::kernels {

struct NormalizedRow {
  const void* input;
  void* output;  ///< May be the input.
  size_t length;
  float mean;
  float factor;
  const float* scale;  ///< One for each element; null for neither scale nor shift.
  const float* shift;
};

struct NormalizationKernels {
  ByFloatType<double(const void* input, size_t length)> sum;
  /// The sum of `(x - mean)^2`.
  ByFloatType<double(const void* input, size_t length, float mean)> sum_squares;
  ByFloatType<void(const NormalizedRow&)> write;
};

}  // namespace lowbit::kernels
