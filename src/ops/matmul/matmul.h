// Matrix products.
#pragma once

#include <memory>

#include "ops/conv/convolution.h"

namespace lowbit::ops {

/// A product with constant `weights`, which are [outputs, inputs] with any strides.
std::unique_ptr<PreparedProduct> prepare_matmul(const Tensor& weights, const ProductSpec& spec,
                                                const kernels::Table& table = kernels::active());

/// The same in groups: `weights` are [outputs, inputs of a group].
std::unique_ptr<PreparedProduct> prepare_grouped_matmul(
    const Tensor& weights, int64_t groups, const ProductSpec& spec,
    const kernels::Table& table = kernels::active());

struct BatchedMatMulSpec {
  Encoding a;
  Encoding b;  ///< Float if `a` is, 8-bit if `a` is.
  Encoding output;
  bool transpose_b = false;  ///< The second input is [..., n, k].
};

/// NumPy's `matmul` of two inputs, with its rules for vectors and for broadcasting batches. The
/// second input is packed in each run.
std::unique_ptr<Prepared> prepare_batched_matmul(const BatchedMatMulSpec& spec,
                                                 const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
