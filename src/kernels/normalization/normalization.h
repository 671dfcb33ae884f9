// The three passes that normalise a row: its sum, the sum of its squared deviations, and the
// results `fma((x - mean) * factor, scale, shift)`.
#pragma once

#include <cstddef>

namespace lowbit::kernels {

struct NormalizedRow {
  const float* input;
  float* output;  ///< May be the input.
  size_t length;
  float mean;
  float factor;
  const float* scale;  ///< One for each element; null for neither scale nor shift.
  const float* shift;
};

struct NormalizationKernels {
  double (*sum)(const float* input, size_t length);
  /// The sum of `(x - mean)^2`.
  double (*sum_squares)(const float* input, size_t length, float mean);
  void (*write)(const NormalizedRow&);
};

}  // namespace lowbit::kernels
