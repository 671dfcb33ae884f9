// Softmax, `exp(x - max) * float(1 / sum)`, and its logarithm, `(x - max) - log1p(float(sum - 1))`.
// The output may be the input.
#pragma once

#include <cstddef>

namespace lowbit::kernels {

struct SoftmaxForm {
  /// Over `length` adjacent elements, for each of `rows` that follow each other.
  void (*rows)(const float* input, float* output, size_t length, size_t rows);
  /// Over `length` elements that lie `stride` apart, for each of `columns` adjacent starts.
  void (*columns)(const float* input, float* output, size_t length, size_t stride, size_t columns);
};

struct SoftmaxKernels {
  SoftmaxForm linear;
  SoftmaxForm logarithmic;
};

}  // namespace lowbit::kernels
