// A constant matrix in one of GGUF's block formats, packed for kernels/gguf_product.
#pragma once

#include <span>

#include "kernels/dispatch.h"
#include "kernels/gguf_product/gguf_product.h"
#include "ops/quantize/gguf_blocks.h"

namespace lowbit::ops {

/// A format and a size. The matrix's rows become the columns of its panels.
class GgufLayout {
 public:
  /// The format must have a `type`. Throws unless the rows are whole blocks.
  GgufLayout(const GgufFormat& format, int64_t rows, int64_t columns,
             const kernels::Table& table = kernels::active());

  const GgufFormat& format() const { return *format_; }
  const kernels::Table& table() const { return *table_; }
  const kernels::GgufTypeKernels& kernels() const {
    return table_->gguf_product.types[static_cast<size_t>(*format_->type)];
  }
  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  /// Of a row as it is stored.
  size_t row_bytes() const { return row_bytes_; }
  size_t panel_width() const { return panel_width_; }
  size_t panel_count() const { return ceil_div(rows_, panel_width_); }
  size_t panel_bytes() const { return row_bytes_ * panel_width_; }
  /// Where a panel's weights for the columns from `column` on begin.
  size_t offset(size_t panel, size_t column = 0) const {
    return (panel * row_bytes_ + column / format_->elements * format_->bytes) * panel_width_;
  }

  /// Memory for all the panels.
  Tensor allocate() const;
  /// Packs some stored rows. They begin a panel, and are whole panels unless they are the last.
  void pack(size_t first_row, std::span<const std::byte> stored, const Tensor& panels) const;

 private:
  const GgufFormat* format_;
  const kernels::Table* table_;
  size_t rows_;
  size_t columns_;
  size_t row_bytes_;
  size_t panel_width_;
};

struct GgufMatrix {
  GgufLayout layout;
  Tensor panels;

  const std::byte* records(size_t panel, size_t column = 0) const {
    return static_cast<const std::byte*>(panels.raw_data()) + layout.offset(panel, column);
  }
};

/// `stored` has all the rows.
GgufMatrix pack_gguf_matrix(const GgufLayout& layout, std::span<const std::byte> stored);

}  // namespace lowbit::ops
