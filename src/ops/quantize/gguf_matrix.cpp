#include "ops/quantize/gguf_matrix.h"

#include <algorithm>
#include <memory>

#include "kernels/gemm/gemm.h"

namespace lowbit::ops {

GgufLayout::GgufLayout(const GgufFormat& format, int64_t rows, int64_t columns,
                       const kernels::Table& table)
    : format_(&format),
      table_(&table),
      rows_(static_cast<size_t>(rows)),
      columns_(static_cast<size_t>(columns)),
      row_bytes_(checked_mul(columns_ / format.elements, format.bytes)),
      panel_width_(table.gemm.panel_columns) {
  require(rows > 0 && columns > 0 && columns_ % format.elements == 0, "a matrix of ", rows, " x ",
          columns, " does not have rows of whole blocks of ", format.elements);
}

Tensor GgufLayout::allocate() const {
  const size_t size = checked_mul(checked_mul(panel_count(), panel_width_), row_bytes_);
  const auto buffer = std::make_shared<AlignedBuffer>(size);
  return Tensor::wrap(buffer->data(), DType::u8, {static_cast<int64_t>(size)}, {},
                      [buffer](void* /*data*/) {});
}

void GgufLayout::pack(size_t first_row, std::span<const std::byte> stored,
                      const Tensor& panels) const {
  const size_t count = stored.size() / row_bytes_;
  auto* to = static_cast<std::byte*>(panels.raw_data()) + first_row * row_bytes_;
  for (size_t row = 0; row < count; row += panel_width_) {
    kernels().pack(stored.data() + row * row_bytes_, row_bytes_,
                   std::min(panel_width_, count - row), to + row * row_bytes_);
  }
}

GgufMatrix pack_gguf_matrix(const GgufLayout& layout, std::span<const std::byte> stored) {
  const size_t size = checked_mul(layout.rows(), layout.row_bytes());
  require(stored.size() == size, "the blocks have ", stored.size(), " bytes, but must have ", size);
  GgufMatrix matrix = {layout, layout.allocate()};
  layout.pack(0, stored, matrix.panels);
  return matrix;
}

}  // namespace lowbit::ops
