// Softmax, `exp(x - max) * float(1 / sum)`, and its logarithm, `(x - max) - log1p(float(sum - 1))`.
// The output may be the input.
#pragma once

#include <cstddef>

#include "kernels/by_type.h"

namespace lowbit::kernels {

struct SoftmaxForm {
  /// Over `length` adjacent elements, for each of `rows` that follow each other.
  ByFloatType<void(const void* input, void* output, size_t length, size_t rows)> rows;
  /// Over `length` elements that lie `stride` apart, for each of `columns` adjacent starts.
  ByFloatType<void(const void* input, void* output, size_t length, size_t stride, size_t columns)>
      columns;
};

struct SoftmaxKernels {
  SoftmaxForm plain;
  SoftmaxForm logarithmic;
};

}  // namespace lowbit::kernels
