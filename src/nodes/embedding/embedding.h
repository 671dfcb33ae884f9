// Looking up rows of a table.
#pragma once

#include "nodes/quantize/quantize.h"
#include "ops/embedding/embedding_bag.h"
#include "ops/quantize/gguf_matrix.h"

namespace lowbit::nodes {

/// The inputs are the indices of rows, and then those that `read` takes.
std::unique_ptr<Op> quantized_gather_op(DType type, int64_t columns, MatrixReader read);
/// Null unless `node` is such a gather.
const MatrixReader* gathered_matrix(const Node* node);
/// The inputs are the indices of rows, and the constant panels of `layout`.
NewOp gguf_gather_op(const ops::GgufLayout& layout);

enum BagInput : size_t {
  kBagIndices,
  kBagOffsets,  ///< Without them, the last axis of the indices holds each bag.
  kBagWeights,  ///< Optional, in f32.
  kBagTable,    ///< A matrix of f32 or f16, or else this and the next two are what `read` takes.
  kBagScales,
  kBagZeroPoints,
};
/// Gives f32 rows of `columns`. `read` is empty for a table of floats.
NewOp embedding_bag_op(const ops::BagSpec& spec, int64_t columns, MatrixReader read = {});
/// The same with no input for the table: it holds these fused rows, and reads them in place.
NewOp fused_embedding_bag_op(const ops::BagSpec& spec, const Tensor& rows, int bits);

}  // namespace lowbit::nodes
