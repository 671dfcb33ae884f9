// Views the stored forms of quantized weights as one `ops::QuantizedMatrix`.
#include "nodes/quantize/quantize.h"
#include "tensor/watch.h"

namespace lowbit::nodes {
namespace {

Tensor shaped(const Tensor& tensor, const Shape& shape, std::string_view role) {
  require(tensor.size() == element_count(shape), "the ", role, " have shape ", tensor.shape(),
          ", but must have as many elements as ", shape);
  return tensor.reshape(shape);
}

Tensor packed_rows(const Tensor& bytes, int64_t bits, const Shape& shape, std::string_view role) {
  const int64_t row_bytes = ceil_div(checked_mul(shape[1], bits), 8);
  const DType type = bits == 2 ? DType::u2 : (bits == 4 ? DType::u4 : DType::u8);
  return TensorAccess::view_as(shaped(bytes, {shape[0], row_bytes}, role), type,
                               {shape[0], row_bytes * 8 / bits})
      .slice(1, 0, shape[1]);
}

// `levels` are whole rows of `packed_rows`, in blocks along the rows.
ops::QuantizedMatrix packed_matrix(Tensor levels, int64_t columns, int64_t block_size,
                                   const Tensor& scales, const Tensor* zero_points) {
  const auto bits = static_cast<int64_t>(bit_width(levels.dtype()));
  ops::QuantizedMatrix matrix = {std::move(levels), columns, 1, block_size};
  matrix.scales = shaped(scales, matrix.tiles(), "scales");
  matrix.default_zero_point = 1 << (bits - 1);
  if (zero_points == nullptr) return matrix;
  matrix.zero_points = is_float(zero_points->dtype())
                           ? shaped(*zero_points, matrix.tiles(), "zero points")
                           : packed_rows(*zero_points, bits, matrix.tiles(), "packed zero points");
  return matrix;
}

}  // namespace

MatrixReader dequantize_reader(Spread spread, bool transpose) {
  return [=](const Tensor& levels, const Tensor& scales, const Tensor* zero_points) {
    check_zero_point_shape(scales, zero_points);
    const Shape& shape = levels.shape();
    Shape tile = {std::max<int64_t>(shape[0], 1), std::max<int64_t>(shape[1], 1)};
    const bool is_blocked = scales.size() != 1 && spread.block_size != 0;
    if (is_blocked) tile = {1, 1};
    if (scales.size() != 1) {
      tile[normalize_axis(spread.axis, 2)] = std::max<int64_t>(spread.block_size, 1);
      require(is_blocked || scales.rank() == 1, "the scale has shape ", scales.shape(),
              ", but no block size");
    }
    ops::QuantizedMatrix matrix = {levels, shape[1], tile[0], tile[1]};
    matrix.scales = is_blocked ? scales : shaped(scales, matrix.tiles(), "scales");
    if (zero_points) matrix.zero_points = shaped(*zero_points, matrix.tiles(), "zero points");
    ops::check_matrix(matrix);
    return transpose ? ops::transposed(matrix) : matrix;
  };
}

MatrixReader packed_rows_reader(Shape shape, int64_t stored_columns, int64_t bits,
                                int64_t block_size) {
  return [=, shape = std::move(shape)](const Tensor& levels, const Tensor& scales,
                                       const Tensor* zero_points) {
    return packed_matrix(packed_rows(levels, bits, {shape[0], stored_columns}, "weights"), shape[1],
                         block_size, scales, zero_points);
  };
}

}  // namespace lowbit::nodes
