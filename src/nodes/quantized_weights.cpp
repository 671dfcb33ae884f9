// MatMulNBits and GatherBlockQuantized, and the same operators for weights behind a DQ node.
#include "nodes/quantized_weights.h"

#include <bit>

#include "nodes/checks.h"
#include "nodes/quantize.h"
#include "ops/embedding/quantized_gather.h"

namespace lowbit::nodes {
namespace {

class BlockMatMul final : public RowProduct {
 public:
  BlockMatMul(DType type, int64_t depth, int64_t outputs, ops::BlockArithmetic arithmetic,
              MatrixReader read)
      : RowProduct(type, depth, outputs), arithmetic_(arithmetic), read_(std::move(read)) {}

 private:
  std::unique_ptr<ops::Prepared> pack(const Node& node, const Values& values,
                                      const ops::Epilogue& epilogue) const override {
    return ops::prepare_block_matmul(
        read_(*values[kWeights], *values[kWeightScale], values[kWeightZeroPoint]),
        {node.input_type(kData).dtype, arithmetic_, epilogue});
  }

  ops::BlockArithmetic arithmetic_;
  MatrixReader read_;
};

class QuantizedGather final : public ParameterizedOp {
 public:
  QuantizedGather(DType type, int64_t columns, MatrixReader read)
      : type_(type), columns_(columns), read_(std::move(read)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(0), "the indices");
    std::optional<Shape> shape = node.input_type(0).shape;
    if (shape) shape->push_back(columns_);
    return {{type_, shape}};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return binder_of(ops::prepare_quantized_gather(read_(*values[1], *values[2], values[3]),
                                                   node.input_type(0).dtype, type_));
  }

 private:
  DType type_;
  int64_t columns_;
  MatrixReader read_;
};

Tensor shaped(const Tensor& tensor, const Shape& shape, std::string_view role) {
  require(tensor.size() == element_count(shape), "the ", role, " have shape ", tensor.shape(),
          ", but must have as many elements as ", shape);
  return tensor.reshape(shape);
}

// ONNX Runtime's operators store levels in u8 tensors, each row padded to whole bytes.
Tensor packed_rows(const Tensor& bytes, int64_t bits, const Shape& shape, std::string_view role) {
  const int64_t row_bytes = ceil_div(checked_mul(shape[1], bits), 8);
  return Tensor::wrap(shaped(bytes, {shape[0], row_bytes}, role).raw_data(),
                      bits == 4 ? DType::u4 : DType::u8, {shape[0], row_bytes * 8 / bits})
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

int64_t read_bits(Import& import) {
  const int64_t bits = import.attributes.integer("bits", 4);
  if (bits != 4 && bits != 8) {
    fail(ErrorCode::unsupported, "the weights have ", bits, " bits, but must have 4 or 8");
  }
  return bits;
}

void check_block_size(int64_t size) {
  require(size >= 16 && std::has_single_bit(static_cast<uint64_t>(size)), "the block size is ",
          size, ", but must be a power of 2 from 16 on");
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

std::unique_ptr<Op> block_matmul_op(DType type, int64_t depth, int64_t outputs,
                                    ops::BlockArithmetic arithmetic, MatrixReader read) {
  return std::make_unique<BlockMatMul>(type, depth, outputs, arithmetic, std::move(read));
}

std::unique_ptr<Op> quantized_gather_op(DType type, int64_t columns, MatrixReader read) {
  return std::make_unique<QuantizedGather>(type, columns, std::move(read));
}

void import_matmul_n_bits(Import& import) {
  using enum DType;
  Attributes& attributes = import.attributes;
  const auto depth = attributes.get<int64_t>("K");
  const auto outputs = attributes.get<int64_t>("N");
  const auto block_size = attributes.get<int64_t>("block_size");
  const int64_t bits = read_bits(import);
  const int64_t level = attributes.integer("accuracy_level", 0);
  require(depth >= 0 && outputs >= 0, "K is ", depth, " and N is ", outputs);
  require(level >= 0 && level <= 4, "the accuracy level is ", level, ", but must be 0 to 4");
  check_block_size(block_size);
  if (import.optional_input(4)) fail(ErrorCode::unsupported, "g_idx is not supported");
  if (attributes.flag("weight_prepacked")) {
    fail(ErrorCode::unsupported, "weights that are packed for a GPU are not supported");
  }

  Value* data = import.input(0);
  const DType type = data->type.dtype;
  check_type(data, {f32, f16}, "the input");
  check_type(import.input(1), {u8}, "the weights");
  check_same_type(data, import.input(2), "the scale");
  check_type(import.optional_input(3), {u8, type}, "the zero point");
  check_same_type(data, import.optional_input(5), "the bias");
  const Shape stored = {outputs, round_up(depth, block_size)};
  const auto read = [=](const Tensor& levels, const Tensor& scales, const Tensor* zero_points) {
    return packed_matrix(packed_rows(levels, bits, stored, "weights"), depth, block_size, scales,
                         zero_points);
  };
  const auto arithmetic =
      level == 4 ? ops::BlockArithmetic::integers : ops::BlockArithmetic::floats;
  import.emit(import.make<BlockMatMul>(type, depth, outputs, arithmetic, read),
              {data, nullptr, nullptr, nullptr, import.input(1), import.input(2),
               import.optional_input(3), import.optional_input(5)});
}

void import_gather_block_quantized(Import& import) {
  using enum DType;
  Value* table = import.input(0);
  check_type(table, {u4, s4, u8}, "the table");
  check_type(import.input(2), {f32, f16}, "the scale");
  check_same_type(table, import.optional_input(3), "the zero point");
  const int64_t bits = read_bits(import);
  const Spread spread = {import.attributes.integer("quantize_axis", 1),
                         import.attributes.integer("block_size", 128)};
  check_block_size(spread.block_size);
  const bool is_packed = table->type.dtype == u8;
  if (!table->type.has_rank(2) || table->type.size() == kUnknown ||
      normalize_axis(import.attributes.integer("gather_axis", 0), 2) != 0 ||
      (is_packed && normalize_axis(spread.axis, 2) != 1)) {
    fail(ErrorCode::unsupported,
         "only rows can be gathered, from a matrix of fixed shape; u8 needs blocks along the rows");
  }
  const Shape shape = {table->type.dimension(0),
                       checked_mul(table->type.dimension(1), is_packed ? 8 / bits : 1)};
  MatrixReader read = dequantize_reader(spread, false);
  if (is_packed) {
    read = [=](const Tensor& levels, const Tensor& scales, const Tensor* zero_points) {
      return packed_matrix(packed_rows(levels, bits, shape, "levels"), shape[1], spread.block_size,
                           scales, zero_points);
    };
  }
  import.emit(import.make<QuantizedGather>(import.input(2)->type.dtype, shape[1], read),
              {import.input(1), table, import.input(2), import.optional_input(3)});
}

}  // namespace lowbit::nodes
