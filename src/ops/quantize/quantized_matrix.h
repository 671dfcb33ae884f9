// A constant matrix of 2-, 4- or 8-bit levels with a scale for each tile.
#pragma once

#include <optional>

#include "base/arithmetic.h"
#include "lowbit/tensor.h"

namespace lowbit::ops {

/// Element (r, c) is `(levels(r, c) - zero_points(i, j)) * scales(i, j)` in f32, with
/// `i = r / tile_rows` and `j = c / tile_columns`. All three are matrices with any strides.
struct QuantizedMatrix {
  Tensor levels;  ///< Signed or unsigned. Its rows may go on past `columns`.
  int64_t columns;
  int64_t tile_rows;
  int64_t tile_columns;
  Tensor scales;  ///< f32 or f16; zero and negative ones too.
  /// Of the levels' type; for unsigned levels also f32 or f16.
  std::optional<Tensor> zero_points = {};
  int32_t default_zero_point = 0;

  int64_t rows() const { return levels.shape()[0]; }
  /// The shape that the scales and zero points must have.
  Shape tiles() const { return {ceil_div(rows(), tile_rows), ceil_div(columns, tile_columns)}; }
};

/// Throws unless the types and shapes fit each other.
void check_matrix(const QuantizedMatrix& matrix);

QuantizedMatrix transposed(const QuantizedMatrix& matrix);

}  // namespace lowbit::ops
