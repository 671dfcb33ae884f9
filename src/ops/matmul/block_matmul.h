// The product of floats with weights that stay in 2, 4 or 8 bits.
#pragma once

#include "kernels/dispatch.h"
#include "ops/matmul/product.h"
#include "ops/quantize/quantized_matrix.h"

namespace lowbit::ops {

enum class BlockArithmetic : uint8_t {
  /// The float product with the dequantized weights.
  floats,
  /// The same, with each weight rounded to f16.
  rounded_weights,
  /// Integer dot products with each row quantized to s8 in the weights' blocks; see
  /// kernels/block_product. Blocks too long for it take `floats`.
  integers,
};

/// `weights` are [outputs, depth], and `spec` is that of a float product. With `integers` the input
/// may also be 8-bit, without a residual. Its encoding is the spec's, unless the step's second
/// input is a `RowParams`.
std::unique_ptr<PreparedProduct> prepare_block_matmul(
    const QuantizedMatrix& weights, BlockArithmetic arithmetic, const ProductSpec& spec,
    const kernels::Table& table = kernels::active());

/// The parameters that such a product keeps for its weights, in blocks of `block_size` along rows.
QuantParams block_params(const PreparedProduct& product, int64_t block_size);

}  // namespace lowbit::ops
