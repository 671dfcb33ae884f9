#include "ops/quantize/quantized_matrix.h"

#include "base/error.h"
#include "tensor/dtype.h"

namespace lowbit::ops {

void check_matrix(const QuantizedMatrix& matrix) {
  const Tensor& levels = matrix.levels;
  require((is_sub_byte(levels.dtype()) || is_8_bit(levels.dtype())) && levels.rank() == 2 &&
              matrix.columns >= 0 && matrix.columns <= levels.shape()[1],
          "the levels are ", levels.dtype(), " ", levels.shape(),
          ", but must be a 2-, 4- or 8-bit matrix of ", matrix.columns, " columns");
  require(matrix.tile_rows > 0 && matrix.tile_columns > 0, "a block size is not positive");
  require(matrix.scales.shape() == matrix.tiles(), "the scales have shape ", matrix.scales.shape(),
          ", but the blocks make ", matrix.tiles());
  if (!matrix.zero_points) return;
  require(matrix.zero_points->shape() == matrix.tiles(), "the zero points have shape ",
          matrix.zero_points->shape(), ", but the blocks make ", matrix.tiles());
}

QuantizedMatrix transposed(const QuantizedMatrix& matrix) {
  const auto flipped = [](const Tensor& tensor) { return tensor.permute({1, 0}); };
  return {flipped(matrix.levels.slice(1, 0, matrix.columns)),
          matrix.rows(),
          matrix.tile_columns,
          matrix.tile_rows,
          flipped(matrix.scales),
          matrix.zero_points ? std::optional(flipped(*matrix.zero_points)) : std::nullopt,
          matrix.default_zero_point};
}

}  // namespace lowbit::ops
