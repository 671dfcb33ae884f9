// Chooses among the products with integer weights, for any input.
#pragma once

#include "kernels/dispatch.h"
#include "ops/matmul/product.h"

namespace lowbit::ops {

struct QuantizedMatMulSpec {
  /// Its input may be of floats too. Its weights' parameters count unless there are `blocks`.
  ProductSpec product;
  int64_t groups = 1;
  std::optional<QuantParams> blocks = {};  ///< Along the weights' rows.
  bool quantizes_input = true;             ///< For float input.
  /// For 8-bit input: the step's second input is a `RowParams`.
  bool scale_per_call = false;
};

/// `weights` are [outputs, inputs of a group], of 2, 4 or 8 bits. `unpack` may give them in 8 bits.
/// With `blocks`, the product is one of `prepare_block_matmul`.
std::unique_ptr<PreparedProduct> prepare_quantized_matmul(
    const Tensor& weights, const QuantizedMatMulSpec& spec,
    const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
