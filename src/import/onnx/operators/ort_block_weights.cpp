// ONNX Runtime's products and tables whose weights are quantized in blocks.
#include <algorithm>
#include <array>
#include <bit>

#include "graph/folding.h"
#include "import/onnx/formula.h"
#include "import/onnx/operators/ort_operators.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/embedding/embedding.h"
#include "nodes/matmul/matmul.h"
#include "ops/quantize/column_groups.h"

namespace lowbit::onnx {
namespace {

int64_t read_bits(Import& import) {
  const int64_t bits = import.attributes.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail(ErrorCode::unsupported, "the weights have ", bits, " bits, but must have 2, 4 or 8");
  }
  return bits;
}

void check_block_size(int64_t size) {
  require(size >= 16 && std::has_single_bit(static_cast<uint64_t>(size)), "the block size is ",
          size, ", but must be a power of 2 from 16 on");
}

// The weights of a product, as [outputs, depth], and the data that they multiply.
struct BlockOperands {
  Value* data;
  int64_t depth;
  MatrixReader read;
};

// With g_idx, any columns may share a scale. Sorted by it, they form ordinary blocks.
BlockOperands sorted_by_group(Import& import, const BlockOperands& given, Value& groups,
                              int64_t block_size) {
  check_type(&groups, {DType::s32}, "g_idx");
  if (!fold_early(groups)) fail(ErrorCode::unsupported, "g_idx must be a constant");
  const ops::ColumnGroups order(ops::elements_as<int64_t>(*groups.constant), given.depth,
                                block_size);
  const Formula f(import);
  // A split into one part checks the number of channels.
  Value* data = f("Split", {given.data, f.list({given.depth})}, {{"axis", int64_t{-1}}});
  if (order.has_fillers()) data = f("Pad", {data, f.list({0, 1}), nullptr, f.list({-1})});
  if (order.has_fillers() || !std::ranges::is_sorted(order.columns())) {
    data = f("Gather", {data, f.list(order.columns())}, {{"axis", int64_t{-1}}});
  }
  return {data, std::ssize(order.columns()),
          [order, read = given.read](const Tensor& levels, const Tensor& scales,
                                     const Tensor* zero_points) {
            return order.sorted(read(levels, scales, zero_points));
          }};
}

// Empty weights stand for a projection that is left out, such as an adapter that is not in use.
void emit_omitted_product(Import& import, int64_t outputs) {
  const Formula f(import);
  Value* zeros = f("MatMul", {f.slice(import.input(0), -1, 0, 0),
                              import.constant(ops::filled(DType::f32, {0, outputs}, 0))});
  import.set_output(0, apply_fitting(import, ops::BinaryFunction::add, zeros,
                                     import.optional_input(5), "the bias"));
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
  Value* groups = import.optional_input(4);
  if (import.input(1)->type.size() == 0) return emit_omitted_product(import, outputs);
  BlockOperands operands = {
      data, depth,
      packed_rows_reader({outputs, depth}, round_up(depth, block_size), bits, block_size)};
  if (groups) operands = sorted_by_group(import, operands, *groups, block_size);
  // ONNX Runtime too keeps to floats with g_idx.
  const auto arithmetic =
      level == 4 && !groups ? ops::BlockArithmetic::integers : ops::BlockArithmetic::floats;
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = operands.data;
  inputs[Product::kWeights] = import.input(1);
  inputs[Product::kWeightScale] = import.input(2);
  inputs[Product::kWeightZeroPoint] = import.optional_input(3);
  inputs[Product::kBias] = import.optional_input(5);
  import.emit({"", block_matmul_op(type, operands.depth, outputs, arithmetic, operands.read)},
              inputs);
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
  const int64_t axis = import.attributes.integer("gather_axis", 0);
  const bool takes_rows =
      table->type.has_rank(2) && table->type.size() != kUnknown && normalize_axis(axis, 2) == 0;
  if (is_packed && (!takes_rows || normalize_axis(spread.axis, 2) != 1)) {
    fail(ErrorCode::unsupported,
         "a table of u8 must be a matrix of fixed shape, with blocks along "
         "the rows that are gathered");
  }
  if (!takes_rows) {
    Value* reals =
        import.add(dequantize_op(f32, spread), {table, import.input(2), import.optional_input(3)});
    return import.set_output(0,
                             Formula(import)("Gather", {reals, import.input(1)}, {{"axis", axis}}),
                             /*typed_like=*/2);
  }
  const Shape shape = {table->type.dimension(0),
                       checked_mul(table->type.dimension(1), is_packed ? 8 / bits : 1)};
  const MatrixReader read = is_packed ? packed_rows_reader(shape, shape[1], bits, spread.block_size)
                                      : dequantize_reader(spread, false);
  import.emit({"", quantized_gather_op(f32, shape[1], read)},
              {import.input(1), table, import.input(2), import.optional_input(3)},
              /*typed_like=*/2);
}

// The 16 values that a code of bitsandbytes stands for: a sign and FP4's eight sizes, or NF4's
// quantiles of the normal distribution.
std::array<float, 16> read_codebook(Attributes& attributes) {
  const auto kind = attributes.get<int64_t>("quant_type");
  require(kind == 0 || kind == 1, "quant_type is ", kind, ", but must be 0 (FP4) or 1 (NF4)");
  if (kind == 1) {
    return {-1.0F,
            -0.6961928009986877F,
            -0.5250730514526367F,
            -0.39491748809814453F,
            -0.28444138169288635F,
            -0.18477343022823334F,
            -0.09105003625154495F,
            0.0F,
            0.07958029955625534F,
            0.16093020141124725F,
            0.24611230194568634F,
            0.33791524171829224F,
            0.44070982933044434F,
            0.5626170039176941F,
            0.7229568362236023F,
            1.0F};
  }
  std::array<float, 16> values = {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F};
  for (size_t i = 0; i < 8; ++i) values[8 + i] = -values[i];
  return values;
}

// The codes are not evenly spaced, so the weights are no integers; constant folding widens them.
// Blocks run on from one row into the next, and a byte has its first code in the high half.
void import_matmul_bnb4(Import& import) {
  Attributes& attributes = import.attributes;
  attributes.ignore("training_mode");
  const Shape shape = {attributes.get<int64_t>("N"), attributes.get<int64_t>("K")};
  const auto block_size = attributes.get<int64_t>("block_size");
  check_block_size(block_size);
  require(shape[0] >= 0 && shape[1] >= 0, "K is ", shape[1], " and N is ", shape[0]);
  check_type(import.input(1), {DType::u8}, "the weights");
  check_type(import.input(2), {DType::f32}, "absmax");
  const int64_t count = element_count(shape);
  const int64_t bytes = ceil_div(count, 2);
  const int64_t blocks = ceil_div(count, block_size);

  const std::array<float, 16> codebook = read_codebook(attributes);
  std::vector<float> pairs;
  for (size_t byte = 0; byte < 256; ++byte) {
    pairs.insert(pairs.end(), {codebook[byte / 16], codebook[byte % 16]});
  }
  const Formula f(import);
  Value* codes = f("Pad", {f.reshape(import.input(1), {bytes}),
                           f.list({0, checked_mul(blocks, block_size / 2) - bytes})});
  Value* weights = f("Gather", {import.constant(ops::vector_tensor(pairs).reshape({256, 2})),
                                cast(import, codes, DType::s32)});
  weights =
      f("Mul", {f.reshape(weights, {blocks, block_size}), f.reshape(import.input(2), {blocks, 1})});
  weights = f.reshape(f.slice(f.flat(weights), 0, 0, count), shape);
  import.set_output(0, matmul(import, import.input(0), weights, attributes.flag("transB", true)));
}

}  // namespace

std::vector<Operator> ort_block_weights_operators() {
  return {
      {kMicrosoft, "GatherBlockQuantized", import_gather_block_quantized},
      {kMicrosoft, "MatMulBnb4", import_matmul_bnb4},
      {kMicrosoft, "MatMulNBits", import_matmul_n_bits},
  };
}

}  // namespace lowbit::onnx
