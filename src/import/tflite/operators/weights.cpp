// A dynamic-range product gives each row its own scale and zero point, as XNNPACK does. For a 1x1
// convolution a row is a pixel, and for any other it is an image. With `x = level * scale +
// offset`, the result is
//
//   sum(level * w) * w_scale * scale + offset * sum(w) * w_scale
#include "import/tflite/operators/weights.h"

#include <algorithm>
#include <numeric>

#include "builder/terms.h"
#include "nodes/conv/conv.h"
#include "nodes/matmul/matmul.h"
#include "nodes/quantize/quantize_items.h"
#include "ops/packing_memo.h"

namespace lowbit::tflite {
namespace {

// Early converters typed the signed weights of float layers as u8.
Value* weight_levels(Operation& op, size_t input) {
  Value* levels = op.stored(input);
  const TensorInfo& info = op.input_info(input);
  const bool is_mistyped = info.type == DType::u8 && info.quantization->is_symmetric() &&
                           is_float(op.output_info().type);
  return is_mistyped ? op.add(bit_cast_op(DType::s8), {levels}) : levels;
}

// Whether the data is float, and input 1 has constant levels with one scale for each output.
bool is_dynamic_range(Operation& op, int64_t output_axis) {
  const TensorInfo& info = op.input_info(1);
  if (!is_float(op.input_info(0).type) || !info.quantization || bit_width(info.type) > 8)
    return false;
  const Quantization& quantization = *info.quantization;
  const Value* levels = settled(op.packed(1));
  const int64_t scales = quantization.scales.size();
  return levels->constant && levels->constant->size() > 0 && quantization.is_symmetric() &&
         quantization.block_size == 0 &&
         (scales == 1 ||
          (quantization.axis == output_axis && scales == levels->type.dimension(output_axis)));
}

// The sum of each output's real weights, from levels with the outputs along the first axis.
Value* weight_totals(Operation& op, Value* levels) {
  const Tensor& weights = constant_of(levels, "the weights");
  const Tensor& scales = op.input_info(1).quantization->scales;
  return op.constant(ops::memoized({weights, scales}, "real totals", [&] {
    std::vector<float> totals(static_cast<size_t>(weights.shape()[0]));
    const int64_t depth = weights.size() / weights.shape()[0];
    const int8_t* row = weights.data<int8_t>();
    for (size_t i = 0; i < totals.size(); ++i, row += depth) {
      const float scale = scales.data<float>()[scales.size() == 1 ? 0 : i];
      totals[i] = static_cast<float>(std::accumulate(row, row + depth, int64_t{0})) * scale;
    }
    return ops::vector_tensor(totals).reshape({1, -1});
  }));
}

// `rows` is [outputs, depth]. The offsets enter through the output stage's side product.
Value* dynamic_product(Operation& op, Value* x, Value* rows) {
  const QuantizedItems items = quantize_items(op, x, 1);
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = items.levels;
  inputs[Product::kDataScale] = items.scales;
  inputs[Product::kWeights] = transpose(op, rows, {1, 0});
  inputs[Product::kWeightScale] = op.constant(op.input_info(1).quantization->scales);
  inputs[Product::kSideValues] = items.offsets;
  inputs[Product::kSideWeights] = weight_totals(op, rows);
  return op.add({"", dynamic_matmul_op(ops::InputScale::each_row)}, inputs);
}

// Weights of 4 bits, and those in blocks, stay as they are. The rows are quantized block by block.
Value* block_product(Operation& op, Value* x) {
  const Node& dequantize = *op.real(1)->producer;
  const Shape& shape = *dequantize.input_type(0).shape;
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = x;
  inputs[Product::kWeights] = dequantize.input(0);
  inputs[Product::kWeightScale] = dequantize.input(1);
  inputs[Product::kWeightZeroPoint] = dequantize.input(2);
  return op.add({"", block_matmul_op(DType::f32, shape[1], shape[0], ops::BlockArithmetic::integers,
                                     dequantize_reader(spread_of(dequantize), false))},
                inputs);
}

bool suits_block_product(Operation& op) {
  const TensorInfo& info = op.input_info(1);
  if (is_4_bit(info.type) && is_dynamic_range(op, 0)) return true;
  return is_float(op.input_info(0).type) && info.quantization &&
         info.quantization->block_size > 0 && (is_4_bit(info.type) || is_8_bit(info.type)) &&
         settled(op.packed(1))->constant && op.packed(1)->constant->size() > 0;
}

}  // namespace

Value* real_weights(Operation& op, size_t input, const AxisOrder& order) {
  const auto arranged = [&](Value* value) {
    return order.empty() ? value : transpose(op, value, order);
  };
  const TensorInfo& info = op.input_info(input);
  if (!info.quantization || info.quantization->block_size > 0) return arranged(op.floats(input));
  Quantization quantization = *info.quantization;
  if (!order.empty())
    quantization.axis = std::ranges::find(order, quantization.axis) - order.begin();
  return dequantized(op, arranged(weight_levels(op, input)), quantization);
}

Value* real_bias(Operation& op, size_t input, size_t data, size_t weights) {
  if (!op.has_input(input) || op.packed(input)->type.size() == 0) return nullptr;
  if (is_float(op.input_info(input).type)) return op.floats(input);
  const std::optional<Encoding> encoding = op.input_info(data).encoding();
  const std::optional<Quantization>& quantization = op.input_info(weights).quantization;
  require(encoding && quantization,
          "the bias is an integer, but the data or the weights lack a scale");
  std::vector<float> units = ops::elements_as<float>(quantization->scales);
  for (float& unit : units) unit *= encoding->scale;
  const Tensor scales = ops::vector_tensor(units);
  Value* sums = op.stored(input);
  if (sums->type.dtype != DType::s32)
    return times(op, cast(op, sums, DType::f32), op.constant(scales));
  return dequantized(op, sums, {scales, ops::filled(DType::s64, {1}, 0), -1});
}

Value* times_weights(Operation& op, Value* x, bool is_transposed) {
  require(op.packed(1)->type.has_rank(2) || !op.packed(1)->type.shape, "the weights are no matrix");
  if (is_transposed && suits_block_product(op)) return block_product(op, x);
  if (!is_dynamic_range(op, is_transposed ? 0 : 1)) {
    return matmul(op, x, real_weights(op, 1), is_transposed);
  }
  Value* levels = weight_levels(op, 1);
  return dynamic_product(op, x, is_transposed ? levels : transpose(op, levels, {1, 0}));
}

Value* dynamic_convolution(Operation& op, const ops::Window& window, int64_t groups) {
  if (!is_dynamic_range(op, 0) || !op.packed(1)->type.has_rank(4)) return nullptr;
  constexpr size_t kImageAxes = 3;
  Value* x = op.floats(0);
  Value* levels = weight_levels(op, 1);
  const Shape& shape = *levels->type.shape;
  const bool has_one_tap = shape[1] == 1 && shape[2] == 1;
  if (has_one_tap && groups == 1 && window.strides == Ints{1, 1}) {
    return dynamic_product(op, x, reshape(op, levels, {0, -1}));
  }
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kWeights] = transpose(op, levels, {0, 3, 1, 2});
  inputs[Product::kWeightScale] = op.constant(op.input_info(1).quantization->scales);
  const auto sums_of = [&](Value* image) {
    inputs[Product::kData] = image;
    return op.add(convolution_op(window, groups, DType::f32), inputs);
  };
  // Padding has no offset, so a window at the border takes only some of the weights.
  const auto totals_at_each_pixel = [&] {
    const std::vector sizes = {list_of(op, {1}), size_of(op, x, 1), size_of(op, x, 2),
                               size_of(op, x, 3)};
    return sums_of(op.add(fill_op(ops::filled(DType::u8, {}, 1)), {settled(concat(op, sizes, 0))}));
  };
  const bool is_padded = !has_one_tap && window.auto_pad != ops::AutoPad::none;
  Value* totals = is_padded ? totals_at_each_pixel() : weight_totals(op, levels);
  const QuantizedItems items = quantize_items(op, x, kImageAxes);
  Value* scaled = times(op, sums_of(items.levels), items.scales);
  return plus(op, scaled, times(op, items.offsets, totals));
}

}  // namespace lowbit::tflite
