// Matrix products and convolutions.
#include "builder/call.h"
#include "builder/windows.h"
#include "nodes/conv/conv.h"
#include "nodes/matmul/gguf_matmul.h"
#include "nodes/matmul/matmul.h"
#include "nodes/matmul/product.h"
#include "nodes/matmul/row_quantizing_matmul.h"

namespace lowbit {
namespace builder {
namespace {

constexpr std::string_view kWeights = "the weights";
constexpr int64_t kLongestExactRow = 65536;  // Whose products of bytes fit 32 bits.

// Plain integers, with the scale in which the product's sums count.
Term bias_in_units(Call& g, const Tensor& bias, const Entry& x, const Entry& weights) {
  std::vector<double> scales;
  if (weights.encoding) {
    scales = {weights.encoding->scale};
  } else if (weights.is_quantized() &&
             weights.constant->quant_params().granularity() == Granularity::per_channel) {
    const std::span<const double> given = weights.constant->quant_params().scales();
    scales.assign(given.begin(), given.end());
  }
  require(x.encoding && (scales.size() == 1 || std::ssize(scales) == bias.size()),
          "an s32 bias needs a quantized input, and weights with one scale or one for each output "
          "channel; give it a scale of its own");
  for (double& scale : scales) scale = static_cast<float>(scale) * x.encoding->scale;
  const std::vector<int64_t> zeros(scales.size());
  return g.dequantized(bias.with_quant_params(scales.size() == 1
                                                  ? QuantParams::per_tensor(scales[0], 0)
                                                  : QuantParams::per_channel(scales, zeros, 0)));
}

Term bias_of(Call& g, Value bias, Value x, Value weights, int64_t channels) {
  if (!bias) return nullptr;
  const Entry& entry = g.entry(bias, "the bias");
  require(entry.type().has_rank(1), "the bias must be a vector");
  check_size(entry.type().dimension(0), channels, "the length of the bias");
  const bool counts_sums = entry.constant && !entry.is_quantized() &&
                           entry.constant->dtype() == DType::s32 && g.entry(weights).is_quantized();
  if (counts_sums) return bias_in_units(g, *entry.constant, g.entry(x), g.entry(weights));
  return g.real(bias, "the bias");
}

// Null unless the weights are a constant matrix of few bits that can stay so beside a float input.
Term low_bit_product(Call& g, Term x, const Entry& weights, const ProductOptions& options) {
  if (!weights.constant || !weights.is_quantized() || x->type.dtype != DType::f32) return nullptr;
  const Tensor& levels = *weights.constant;
  if (levels.rank() != 2 || levels.size() == 0 || bit_width(levels.dtype()) > 8) return nullptr;
  const QuantizedTerms parts = g.parts(weights);
  const nodes::MatrixReader read = nodes::dequantize_reader(parts.spread, !options.transposed);
  const ops::QuantizedMatrix matrix = parts.matrix(read);
  const bool scales_each_step = matrix.tile_columns == 1 && matrix.columns > 1;
  if (scales_each_step) return nullptr;

  Terms inputs(nodes::Product::kInputCount);
  inputs[nodes::Product::kData] = x;
  inputs[nodes::Product::kWeights] = parts.levels;
  inputs[nodes::Product::kWeightScale] = parts.scales;
  inputs[nodes::Product::kWeightZeroPoint] = parts.zero_points;
  // The same choice as the operator API's, so that both give the same bits.
  const bool has_byte_rows = is_8_bit(levels.dtype()) && parts.spread.block_size == 0 &&
                             matrix.columns <= kLongestExactRow;
  if (options.quantize_input && has_byte_rows) {
    return g.add(nodes::row_quantizing_matmul_op(options.transposed), inputs);
  }
  const auto arithmetic =
      options.quantize_input ? ops::BlockArithmetic::integers : ops::BlockArithmetic::floats;
  return g.add(
      {"", nodes::block_matmul_op(DType::f32, matrix.columns, matrix.rows(), arithmetic, read)},
      inputs);
}

Term product_of(Call& g, Value a, Value b, const ProductOptions& options) {
  Term x = g.real(a, "the first input");
  const Entry& weights = g.entry(b, "the second input");
  if (weights.layout) {
    check_size(x->type.dimension(-1), static_cast<int64_t>(weights.layout->columns()),
               "the number of the input's channels");
    return g.add(nodes::gguf_matmul_op(*weights.layout, ops::GgufArithmetic::integers),
                 {x, g.plain(b)});
  }
  // The passes make an integer operator of two 8-bit operands.
  const Entry& input = g.entry(a);
  const bool are_both_bytes =
      input.encoding && is_8_bit(input.encoding->type) && is_8_bit(weights.type().dtype);
  if (Term product = are_both_bytes ? nullptr : low_bit_product(g, x, weights, options)) {
    return product;
  }
  Term y = g.real(b, "the second input");
  if (!options.transposed || y->type.has_rank(2)) return nodes::matmul(g, x, y, options.transposed);
  graph::AxisOrder order = nodes::identity_order(rank_of(y));
  require(order.size() >= 2, "the second input has no two axes to swap");
  std::swap(order.back(), order.end()[-2]);
  return nodes::matmul(g, x, terms::transpose(g, y, order));
}

Shape weight_shape(const Call& g, Value weights, size_t least_rank, int64_t groups) {
  require(groups >= 1, "the group count is ", groups, ", but must be at least 1");
  const graph::TensorType type = g.entry(weights, kWeights).type();
  require(type.size() != graph::kUnknown, "the shape of the weights must be fixed");
  require(type.shape->size() >= least_rank && type.size() > 0, "the weights have shape ",
          *type.shape, ", which leaves their layout no kernel");
  return *type.shape;
}

// Views the weights as `grouped`, transposes them, and joins the first two axes.
Term joined_groups(Call& g, Value weights, const Shape& grouped, const graph::AxisOrder& order) {
  Shape joined = permuted(grouped, order);
  joined[1] *= joined[0];
  joined.erase(joined.begin());
  const Entry& entry = g.entry(weights);
  if (entry.is_quantized() && !entry.encoding) {
    try {
      return g.dequantized(entry.constant->reshape(grouped).permute(order).reshape(joined));
    } catch (const Error& error) {
      // Where no parameters describe the result, the real numbers are moved.
      if (error.code() != ErrorCode::invalid_argument) throw;
    }
  }
  Term real = terms::reshape(g, g.f32(weights, kWeights), grouped);
  return terms::reshape(g, terms::transpose(g, real, order), joined);
}

// The order that keeps the first `place` axes, and puts the last one next.
graph::AxisOrder last_axis_to(ptrdiff_t place, size_t rank) {
  graph::AxisOrder order = nodes::identity_order(rank);
  std::rotate(order.begin() + place, order.end() - 1, order.end());
  return order;
}

// As [K][C/G][R][S].
Term convolution_weights(Call& g, Value weights, const ConvOptions& options) {
  const WeightLayout layout = options.layout;
  const bool has_group_axis = layout == WeightLayout::gkrsc || layout == WeightLayout::grsck;
  const Shape shape = weight_shape(g, weights, has_group_axis ? 4 : 3, options.groups);
  if (layout == WeightLayout::kcrs) return g.f32(weights, kWeights);
  if (!has_group_axis) {
    return terms::transpose(g, g.f32(weights, kWeights), last_axis_to(1, shape.size()));
  }
  check_size(shape[0], options.groups, "the number of the weights' groups");
  graph::AxisOrder order = last_axis_to(layout == WeightLayout::gkrsc ? 2 : 1, shape.size());
  if (layout == WeightLayout::grsck) std::rotate(order.begin() + 2, order.end() - 1, order.end());
  return joined_groups(g, weights, shape, order);
}

void check_groups(int64_t channels, int64_t groups) {
  require(channels % groups == 0, groups, " groups do not divide the ", channels,
          " output channels");
}

// As [C][K/G][R][S].
Term transposed_weights(Call& g, Value weights, const TransposedConvOptions& options) {
  Shape shape = weight_shape(g, weights, 3, options.groups);
  if (options.inputs_first) return g.f32(weights, kWeights);
  if (options.groups == 1) {
    return terms::transpose(g, g.f32(weights, kWeights), last_axis_to(0, shape.size()));
  }
  check_groups(shape[0], options.groups);
  shape[0] /= options.groups;
  shape.insert(shape.begin(), options.groups);
  return joined_groups(g, weights, shape, last_axis_to(1, shape.size()));
}

void check_channels(Term x, int64_t expected) {
  const int64_t channels = x->type.dimension(-1);
  require(channels == expected || channels == graph::kUnknown, "the input has ", channels,
          " channels on its last axis, but the weights expect ", expected);
}

}  // namespace
}  // namespace builder

Value GraphBuilder::matmul(Value a, Value b, const ProductOptions& options) {
  return state_->call("MatMul", [&](builder::Call& g) {
    builder::Term y = builder::product_of(g, a, b, options);
    builder::Term bias = builder::bias_of(g, options.bias, a, b, y->type.dimension(-1));
    nodes::check_same_type(y, bias, "the bias");
    return g.finish(bias ? terms::plus(g, y, bias) : y, a, options.result);
  });
}

Value GraphBuilder::einsum(std::string_view equation, const std::vector<Value>& operands) {
  return state_->call("Einsum", [&](builder::Call& g) {
    require(!operands.empty(), "there are no operands");
    builder::Terms inputs(operands.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = g.real(operands[i], "an operand");
    return g.finish(nodes::einsum(g, equation, inputs), operands[0]);
  });
}

Value GraphBuilder::convolution(Value x, Value weights, const ConvOptions& options) {
  return state_->call("Conv", [&](builder::Call& g) {
    builder::Term input = g.f32(x);
    builder::Term filters = builder::convolution_weights(g, weights, options);
    const int64_t outputs = filters->type.dimension(0);
    builder::check_groups(outputs, options.groups);
    builder::check_channels(input, checked_mul(filters->type.dimension(1), options.groups));
    builder::Term bias = builder::bias_of(g, options.bias, x, weights, outputs);
    nodes::check_same_type(input, bias, "the bias");
    graph::NewOp op =
        nodes::convolution_op(builder::window_of({}, options.window), options.groups, DType::f32);
    return g.finish(g.add(std::move(op), {input, filters, bias}), x, options.result);
  });
}

Value GraphBuilder::transposed_convolution(Value x, Value weights,
                                           const TransposedConvOptions& options) {
  return state_->call("ConvTranspose", [&](builder::Call& g) {
    builder::Term input = g.f32(x);
    builder::Term filters = builder::transposed_weights(g, weights, options);
    builder::check_channels(input, filters->type.dimension(0));
    const int64_t outputs = checked_mul(filters->type.dimension(1), options.groups);
    builder::Term bias = builder::bias_of(g, options.bias, x, weights, outputs);
    nodes::check_same_type(input, bias, "the bias");
    graph::NewOp op = nodes::transposed_convolution_op(
        {builder::window_of({}, options.window), options.output_padding}, options.groups);
    return g.finish(g.add(std::move(op), {input, filters, bias}), x, options.result);
  });
}

}  // namespace lowbit
