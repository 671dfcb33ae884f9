// Operators between real numbers and integers, and reading scales and zero points.
#pragma once

#include "nodes/checks.h"
#include "ops/quantize/digit_packing.h"
#include "ops/quantize/gguf_blocks.h"
#include "ops/quantize/quantized_matrix.h"
#include "ops/quantize/row_quantization.h"

namespace lowbit::nodes {

/// Where several scales and zero points apply: one for each index of an axis, or for each block.
struct Spread {
  int64_t axis = 1;
  int64_t block_size = 0;
};

/// The Q and DQ nodes, which give `type`. The inputs of both are the data, the scale and the
/// optional zero point. If those are one constant each, they move into an encoding on the integer
/// edge.
NewOp quantize_op(DType type, Spread spread = {});
NewOp dequantize_op(DType type = DType::f32, Spread spread = {});
bool is_quantize(const Node* node);
bool is_dequantize(const Node* node);
Spread spread_of(const Node& dequantize);

/// Its inputs are f32 scales or zero points and the data that they are for. It gives them in a
/// shape that broadcasts to the data's.
NewOp spread_op(Spread spread);

/// Constant integers, with one scale and zero point in all or for each index along `axis`.
struct QuantizedConstant {
  Value* integers;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  size_t axis;
};
/// The integers behind a value that a DQ node computes from constants.
std::optional<QuantizedConstant> quantized_constant(const Value* value);
/// True for a constant, and for what a DQ node computes from constants.
bool is_fixed(const Value* value);

/// Views a node's levels, scales and optional zero points as a matrix; throws if they make none.
using MatrixReader = std::function<ops::QuantizedMatrix(const Tensor& levels, const Tensor& scales,
                                                        const Tensor* zero_points)>;
/// For the inputs of a DQ node of a matrix.
MatrixReader dequantize_reader(Spread spread, bool transpose);
/// For a matrix of `shape` in blocks along its rows, stored in u8 tensors. Each row of levels has
/// room for `stored_columns`, and like each row of zero points is padded to whole bytes.
MatrixReader packed_rows_reader(Shape shape, int64_t stored_columns, int64_t bits,
                                int64_t block_size);

/// Its outputs are the u8 levels of its f32 input, and their one scale and zero point.
NewOp dynamic_quantize_op();
/// Its outputs are the levels of its input, and a scale for each row.
std::unique_ptr<Op> row_quantize_op(ops::RowQuantizeSpec spec);
bool is_row_quantize(const Node* node);

/// Its input is the blocks' bytes, and its output f32.
NewOp dequantize_blocks_op(const ops::GgufFormat& format, Shape shape);
/// Null unless `node` is such a one.
const ops::GgufFormat* dequantized_format(const Node& node);
/// Packs u8 digits into words. It unpacks them if it has a second input, the number of digits.
NewOp packing_op(const ops::DigitCode& code, int64_t axis, DType word);

/// Throws unless the zero point is null or has the scale's shape, or both are one value.
void check_zero_point_shape(const Tensor& scale, const Tensor* zero_point);

/// A null scale is 1, a null zero point 0. Throws unless each has one element.
Encoding encoding_of(DType type, const Tensor* scale, const Tensor* zero_point);

/// If inputs `scale` and `scale + 1` are left out or constant, and make a valid encoding of an
/// 8-bit `type`, releases them and returns it.
std::optional<Encoding> take_encoding(Node& node, DType type, size_t scale);

}  // namespace lowbit::nodes
