// The tables that embedding bags read, and packing rows for them.
#pragma once

#include "kernels/embedding_bag/embedding_bag.h"
#include "lowbit/executor.h"
#include "ops/quantize/quantized_matrix.h"
#include "ops/weight_buffer.h"

namespace lowbit::ops {

/// It does not own its memory.
struct BagTable {
  kernels::RowLayout layout;
  const std::byte* data;
  ptrdiff_t row_stride;  ///< In bytes.
  int64_t rows;
};

/// Rows of f32 or f16 without gaps.
BagTable float_table(DType type, const void* data, int64_t rows, int64_t columns);

/// A view of a matrix of f32 or f16 if `bits` is 0, and otherwise of FBGEMM's fused rows in u8.
BagTable table_view(const Tensor& matrix, int bits);

/// Those fused rows, from a matrix of f32, f16 or bf16.
Tensor fused_rows(const Tensor& matrix, int bits, Executor& executor);

/// A copy of a model's matrix, in which each block has its parameters beside it.
struct AffineTable {
  explicit AffineTable(const QuantizedMatrix& matrix);

  WeightBuffer bytes;
  BagTable table;
};

}  // namespace lowbit::ops
