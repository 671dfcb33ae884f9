// Sums, means and maxima of rows that indices choose from a table.
//
// A row of integers is one or more blocks. A block is unsigned levels `q`, which fill each byte
// from its lowest bits up, and then two parameters. Each sum starts at +0, and takes `fma(weight,
// value, sum)` for each index in order.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

enum class RowFormat : uint8_t {
  f32,
  f16,
  /// FBGEMM's: a value is `fma(q, scale, bias)`. Both are f32 with 8 bits, and otherwise f16.
  fused8,
  fused4,
  fused2,
  /// A model's: a value is `(q - zero_point) * scale`. The scale comes first, and both are f32.
  affine8,
  affine4,
};

struct RowLayout {
  RowFormat format;
  size_t columns;
  size_t block_columns;  ///< The last block may use fewer, but is as large.
  size_t level_bytes;    ///< Of a block.
  size_t block_bytes;
};

/// The indices from `begin` up to `end`.
struct Bag {
  size_t begin;
  size_t end;
  int64_t uncounted = 0;  ///< Added to the number of rows by which a mean divides.
};

enum class BagMode : uint8_t { sum, mean, max };

/// With `BagJob::zero_row`, these indices stand for that row and for padding.
inline constexpr int64_t kZeroRowIndex = -1;
inline constexpr int64_t kPaddingIndex = -2;

struct BagJob {
  RowLayout layout;
  BagMode mode;
  const std::byte* table;
  ptrdiff_t row_stride;  ///< In bytes.
  int64_t rows;
  const void* indices;
  size_t index_count;
  bool has_wide_indices;  ///< s64, and not s32.
  bool wraps;             ///< Negative indices count from the end.
  int64_t padding;        ///< A row that is left out; negative for none.
  const std::byte* zero_row;
  const float* weights;  ///< One for each index; null for ones.
  float if_empty;        ///< The result of a bag without rows.
  bool writes_halves;
  ptrdiff_t output_stride;  ///< In bytes.
};

struct EmbeddingBagKernels {
  /// Writes a row for each of one or more bags. Returns false if an index is out of
  /// range.
  bool (*reduce)(const BagJob& job, const Bag* bags, size_t count, std::byte* output);
};

}  // namespace lowbit::kernels
