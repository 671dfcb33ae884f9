// Products of floats with 2-, 4- or 8-bit weights that have a scale for each block of a column.
//
// The weights are packed in panels as wide as those of kernels/gemm. A panel has a record for each
// block: the columns' scales, their zero points, perhaps the s32 sums of their levels, and
// then [word][column][4 bytes]. A word holds as many unsigned levels as fit, the first in its
// lowest bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {

/// Blocks are padded to whole words, and to a multiple of this many levels.
inline constexpr size_t kBlockGrain = 8;
/// The sums of longer blocks could overflow 32 bits. For rows with zero points it is half as many.
inline constexpr size_t kLongestIntegerBlock = 65536;

enum class ZeroPoints : uint8_t { shared, bytes, floats };

struct BlockFormat {
  size_t bits;
  size_t depth;
  size_t block_size;
  size_t padded_size;
  ZeroPoints zero_points;
  float shared_zero_point;
  size_t totals_offset;  ///< Within a record. 0 unless rows have zero points, and need the sums.
  size_t words_offset;
  size_t record_bytes;
};

/// Opens each block of a quantized row. `padded_size` s8 levels follow.
struct RowBlockHead {
  float scale;
  float level_sum;  ///< With the zero point taken off each level.
  int32_t stored_sum;
  int32_t zero_point;
};

struct QuantizedRowsJob {
  const std::byte* rows;
  size_t row_bytes;
  const std::byte* panel;
  const OutputStage* stage;
  SumBlock output;  ///< Its sums are not read.
};

struct BlockProductKernels {
  /// For each column, one chain of fused multiply-adds with `(level - zero_point) * scale`.
  void (*multiply_row)(const BlockFormat& format, const std::byte* panel, const float* row,
                       float* sums);
  /// Writes the first `depth` weights from `records` on, as a panel for kernels/gemm.
  void (*dequantize)(const BlockFormat& format, const std::byte* records, size_t depth,
                     bool rounds_to_f16, float* to);
  /// With `m` the largest magnitude in a block, its scale is `m / 127`, or NaN unless that is
  /// finite, and its levels are `rne(x * min(127 / m, FLT_MAX))`.
  void (*quantize_row)(const BlockFormat& format, const float* row, std::byte* to);
  /// For a row that is quantized already. XOR with `flip` makes it s8, which `zero_point` is for.
  void (*copy_row)(const BlockFormat& format, const uint8_t* row, uint8_t flip, float scale,
                   int32_t zero_point, std::byte* to);
  /// Block by block, `sum = fma(fma(-zero_point, level_sum, float(dot)), row_scale * scale, sum)`.
  /// The row's own zero point is taken off its levels exactly.
  void (*multiply_quantized)(const BlockFormat& format, const QuantizedRowsJob& job);
};

}  // namespace lowbit::kernels
