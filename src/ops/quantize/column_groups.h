// Weights whose columns share scales in any order, as GPTQ leaves them when it quantizes the most
// active channels first.
#pragma once

#include <vector>

#include "ops/quantize/quantized_matrix.h"

namespace lowbit::ops {

/// An order of the columns in which each block belongs to one group. A group that does not fill its
/// last block is followed by fillers, which the input must meet with zeros.
class ColumnGroups {
 public:
  /// `groups` has the group of each of `depth` columns, and may go on. Throws if one is not among
  /// the `depth / block_size` groups, rounded up.
  ColumnGroups(const std::vector<int64_t>& groups, int64_t depth, int64_t block_size);

  /// The column that goes to each place; `depth` for a filler.
  const std::vector<int64_t>& columns() const { return columns_; }
  bool has_fillers() const { return std::ssize(columns_) > depth_; }

  /// `matrix` has unsigned levels, and a column of scales for each group. The result owns its
  /// memory.
  QuantizedMatrix sorted(const QuantizedMatrix& matrix) const;

 private:
  int64_t depth_;
  std::vector<int64_t> columns_;
  std::vector<int64_t> block_groups_;
};

}  // namespace lowbit::ops
