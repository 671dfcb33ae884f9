// The product of floats with weights that stay in 4 or 8 bits.
#pragma once

#include "kernels/dispatch.h"
#include "ops/matmul/row_product.h"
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

struct BlockMatMulSpec {
  DType type = DType::f32;  ///< Of the input and the output: f32 or f16.
  BlockArithmetic arithmetic = BlockArithmetic::floats;
  Epilogue epilogue = {};
};

/// `weights` are [outputs, depth]. For the step's inputs, see ops/matmul/row_product.h.
std::unique_ptr<Prepared> prepare_block_matmul(const QuantizedMatrix& weights,
                                               const BlockMatMulSpec& spec,
                                               const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
