// The product of f32 rows with weights that stay in one of GGUF's block formats.
#pragma once

#include <memory>
#include <vector>

#include "ops/matmul/product.h"
#include "ops/quantize/gguf_matrix.h"

namespace lowbit::ops {

enum class GgufArithmetic : uint8_t {
  floats,    ///< The float product with the dequantized weights.
  integers,  ///< As kernels/gguf_product says.
};

/// `weights` are [outputs, depth], and `spec` is that of a product from f32 to f32.
std::unique_ptr<PreparedProduct> prepare_gguf_matmul(const GgufMatrix& weights,
                                                     GgufArithmetic arithmetic,
                                                     const ProductSpec& spec);

/// Whether products in integers with both can share their quantized rows.
bool can_join(const GgufLayout& a, const GgufLayout& b);

struct JoinedProduct {
  GgufMatrix weights;
  std::optional<Tensor> bias;
};

/// Several such products of one input, each to an output of its own. The input is quantized once,
/// and the threads meet once.
std::unique_ptr<Prepared> prepare_joined_matmul(const std::vector<JoinedProduct>& products);

}  // namespace lowbit::ops
