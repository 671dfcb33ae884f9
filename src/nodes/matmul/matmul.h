// Matrix products.
#pragma once

#include "nodes/matmul/product.h"
#include "nodes/quantize/quantize.h"
#include "ops/matmul/block_matmul.h"

namespace lowbit::nodes {

/// NumPy's `matmul`, of floats or of integers of 32 or 64 bits. `transpose_b` needs a matrix.
Value* matmul(Builder& g, Value* a, Value* b, bool transpose_b = false);
/// NumPy's rule: a vector is a matrix of one row or column, which the result then lacks.
Shape product_shape(const Shape& a, const Shape& b);

struct MatMulForm {
  bool is_transposed = false;  ///< The weights are [outputs, inputs].
  bool always_packs = false;   ///< The weights are a matrix that is packed even if it can change.
  float weight_factor = 1;     ///< Multiplies the scales of integer weights.
};
/// For f32 or 8-bit operands. The inputs are those of `Product`.
NewOp matmul_op(DType output, MatMulForm form);

struct MatrixOperands {
  Value* data;
  Value* weights;
  bool is_transposed;  ///< The weights are [..., outputs, depth].
  /// Null if left out, or if the data's is in the encoding of its edge.
  Value* data_zero_point;
  Value* weight_zero_point;
};
/// Absent unless `node` is such a product into floats or s32, with no bias or other work.
std::optional<MatrixOperands> matrix_operands(const Node* node);
/// Has such a product take a second input whose last two axes are swapped, unless it packs that.
bool absorb_transpose(const Node& node);

/// The inputs are those of `Product`, and `read` gives [outputs, depth].
std::unique_ptr<Op> block_matmul_op(DType type, int64_t depth, int64_t outputs,
                                    ops::BlockArithmetic arithmetic, MatrixReader read);

/// Integer sums with a constant [depth, outputs] matrix, times the data's scale and the weights'.
/// The inputs are those of `Product`. With a scale for each row, the data's zero point is in the
/// encoding of its edge.
std::unique_ptr<Op> dynamic_matmul_op(ops::InputScale scale);

/// Its inputs are the rows, the experts' matrices, each row's s64 choices, and perhaps the biases.
NewOp expert_matmul_op(bool is_transposed);

/// NumPy's `einsum`, with an equation such as "ij,jk->ik".
Value* einsum(Builder& g, std::string_view spelling, const std::vector<Value*>& inputs);

}  // namespace lowbit::nodes
