// A quantized matrix in the packed form that kernels/block_product reads. Its rows become the
// panels' columns.
#pragma once

#include "kernels/block_product/block_product.h"
#include "kernels/table.h"
#include "ops/quantize/quantized_matrix.h"
#include "ops/weight_buffer.h"

namespace lowbit::ops {

class BlockPanels {
 public:
  /// `block_size` must not straddle the matrix's tiles. Rows with zero points need `totals`.
  BlockPanels(const QuantizedMatrix& matrix, size_t block_size, bool totals,
              const kernels::Table& table);

  /// The levels that were packed, row-major.
  Tensor levels() const;
  /// The scale and the zero point of one element.
  std::pair<float, float> params(size_t row, size_t column) const;

  const kernels::BlockFormat& format() const { return format_; }
  size_t blocks() const { return blocks_; }
  size_t count() const { return count_; }
  /// The outputs of each panel. The last is padded.
  size_t width() const { return width_; }
  const std::byte* record(size_t panel, size_t block = 0) const {
    return packed_.data() + offset(panel, block);
  }

 private:
  size_t offset(size_t panel, size_t block) const {
    return (panel * blocks_ + block) * format_.record_bytes;
  }
  void pack_params(const QuantizedMatrix& matrix, const std::vector<float>& zero_points,
                   std::byte* packed) const;
  void pack_levels(const QuantizedMatrix& matrix, std::byte* packed) const;
  void pack_totals(std::byte* packed) const;
  uint32_t unsigned_level(const std::byte* record, size_t column, size_t index) const;
  float unsigned_zero_point(const std::byte* record, size_t column) const;

  kernels::BlockFormat format_{};
  DType type_;
  size_t rows_;
  size_t width_;
  size_t count_;
  size_t blocks_;
  WeightBuffer packed_;
};

}  // namespace lowbit::ops
