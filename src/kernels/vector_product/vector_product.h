// A vector times an f32 matrix that is read where it lies, because packing it would cost more than
// the product. The sums are those of kernels/gemm: one chain of fused multiply-adds each.
#pragma once

#include <cstddef>

namespace lowbit::kernels {

struct VectorProduct {
  const float* vector;
  const float* matrix;
  size_t row_stride;
  size_t depth;
  size_t outputs;
  float* output;
};

struct VectorProductKernels {
  void (*by_matrix)(const VectorProduct&);      ///< [depth][outputs].
  void (*by_transposed)(const VectorProduct&);  ///< [outputs][depth].
};

}  // namespace lowbit::kernels
