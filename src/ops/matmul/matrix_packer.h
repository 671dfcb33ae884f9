// Packs a row-major matrix into panels, fast enough to be done in each run.
#pragma once

#include "kernels/table.h"
#include "ops/matmul/panels.h"

namespace lowbit::ops {

class MatrixPacker {
 public:
  /// The matrix is [depth, outputs], or [outputs, depth] if `is_transposed`. Its elements become
  /// those of plain filters.
  MatrixPacker(const PanelLayout& layout, DType type, bool is_transposed,
               const kernels::Table& table);

  size_t scratch_size() const;
  /// Writes one panel's part of `packed`, and nothing else.
  void pack(const std::byte* matrix, const Panel& panel, std::byte* packed,
            std::byte* scratch) const;
  /// The sum of each of a packed integer panel's columns.
  void sum_columns(const std::byte* packed, const Panel& panel, int64_t* sums) const;

 private:
  void copy_rows(const std::byte* from, const Panel& panel, std::byte* to) const;
  void interleave_rows(const std::byte* from, const Panel& panel, std::byte* to,
                       std::byte* scratch) const;
  void transpose_rows(const std::byte* from, const Panel& panel, std::byte* to,
                      std::byte* scratch) const;

  const kernels::Table& table_;
  DType type_;
  bool is_transposed_;
  size_t depth_;
  size_t outputs_;
  size_t steps_;
};

}  // namespace lowbit::ops
