// Softmax: `exp(x - max) * float(1 / sum)`. The output may be the input.
#pragma once

#include <cstddef>

#include "kernels/by_type.h"

namespace lowbit::kernels {

struct SoftmaxKernels {
  /// Over `length` adjacent elements.
  ByFloatType<void(const void* input, void* output, size_t length)> row;
  /// Over `length` elements that lie `stride` apart, for each of `columns` adjacent starts.
  ByFloatType<void(const void* input, void* output, size_t length, size_t stride, size_t columns)>
      columns;
};

}  // namespace lowbit::kernels
