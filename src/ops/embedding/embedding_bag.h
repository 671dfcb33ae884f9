// Embedding bags: each result combines the rows of a table that some indices name.
#pragma once

#include "kernels/dispatch.h"
#include "ops/embedding/bag_tables.h"

namespace lowbit::ops {

using kernels::BagMode;

struct BagSpec {
  BagMode mode = BagMode::sum;
  bool has_last_offset = false;
  int64_t padding = -1;  ///< A row that is left out; negative for none.
  /// As in a model's Gather and Slice: negative indices and offsets count from the end, and offsets
  /// are clamped. Otherwise they are errors.
  bool follows_models = false;
  /// As PyTorch's exporter writes them: the last bag's maximum, and its mean's divisor, go on to
  /// the end of the indices.
  bool last_bag_runs_on = false;
  float if_empty = 0;
  DType output = DType::f32;  ///< Or f16.
};

/// A contiguous list of s32 or s64.
struct IndexList {
  DType type = DType::s64;
  const void* data = nullptr;
  size_t count = 0;
};

struct BagOperands {
  IndexList indices;
  /// Without offsets, the bags have equally many indices.
  std::optional<IndexList> offsets;
  size_t bags;
  const float* weights;  ///< One for each index, or null.
  void* output;
  ptrdiff_t output_stride;  ///< In bytes.
  /// A row of zero bytes, if the indices are from `remap_indices`.
  const std::byte* zero_row = nullptr;
};

/// [bags, columns], or without offsets the indices' shape with `columns` for its last axis. Throws
/// if the shapes do not suit each other. The last two may be null.
Shape bag_output_shape(const BagSpec& spec, int64_t columns, const Shape& indices,
                       const Shape* offsets, const Shape* weights);

/// Throws if the offsets are bad, or an index is out of range. It allocates nothing.
void run_bags(const BagTable& table, const BagSpec& spec, const BagOperands& operands,
              Executor& executor, const kernels::Table& kernels = kernels::active());

/// Writes the row that `remapping` gives for each index, for a spec without padding. An entry of -1
/// is a row of zeros. Throws if an index or its entry is out of range.
void remap_indices(const IndexList& indices, const IndexList& remapping, int64_t padding,
                   int64_t rows, int64_t* to);

}  // namespace lowbit::ops
