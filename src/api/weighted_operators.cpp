// The public Convolution and MatMul: they bring the caller's weights into the one order that the
// prepared operators take, and back.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/entry_point.h"
#include "base/float_mode.h"
#include "base/memory_account.h"
#include "lowbit/convolution.h"
#include "lowbit/matmul.h"
#include "ops/elementwise/cast.h"
#include "ops/matmul/block_matmul.h"
#include "ops/matmul/matmul.h"
#include "ops/matmul/quantized_matmul.h"
#include "tensor/dtype.h"
#include "tensor/quant_params.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit {

namespace ops {

/// How the caller's weights map onto [output channels, kernel..., input channels of a group].
struct WeightMapping {
  std::vector<int> order;  ///< Puts the axes in that order.
  size_t output_axes;      ///< How many of them then make up the output channels.
  Shape ordered_shape;
  DType type;
  std::optional<QuantParams> params = {};
  /// If not 0, the product holds the parameters of blocks of this size, and `params` is empty.
  int64_t block_size = 0;
};

struct PackedWeights {
  std::shared_ptr<const PreparedProduct> prepared;
  std::shared_ptr<const WeightMapping> mapping;
};

}  // namespace ops

namespace {

ops::WeightMapping map_weights(const Tensor& weights, std::vector<int> order, size_t output_axes) {
  Shape shape = weights.int_repr().permute(order).shape();
  ops::WeightMapping mapping{std::move(order), output_axes, std::move(shape), weights.dtype()};
  if (weights.is_quantized()) mapping.params = weights.quant_params();
  return mapping;
}

ops::WeightMapping map_weights(const Tensor& weights, const ConvolutionOptions& options) {
  const bool has_group_axis =
      options.layout == WeightLayout::gkrsc || options.layout == WeightLayout::grsck;
  require(weights.rank() >= (has_group_axis ? 4 : 3), "the weights have shape ", weights.shape(),
          ", which leaves their layout no axis for the kernel");
  require(!has_group_axis || weights.shape()[0] == options.groups, "the weights of shape ",
          weights.shape(), " have ", weights.shape()[0], " groups, but the options say ",
          options.groups);
  std::vector<int> order(weights.shape().size());
  std::iota(order.begin(), order.end(), 0);
  if (options.layout == WeightLayout::kcrs)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  if (options.layout == WeightLayout::grsck)
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return map_weights(weights, std::move(order), has_group_axis ? 2 : 1);
}

Tensor ordered_weights(const Tensor& weights, const ops::WeightMapping& mapping) {
  Tensor ordered = weights.int_repr().permute(mapping.order);
  if (mapping.output_axes == 1) return ordered;
  Shape shape(ordered.shape().begin() + 1, ordered.shape().end());
  shape[0] *= ordered.shape()[0];
  return ordered.reshape(shape);
}

// Spells the weights' own parameters out for each output channel, unless all share them.
void take_weight_params(const ops::WeightMapping& mapping, const QuantParams& params,
                        ops::ProductSpec& spec) {
  size_t count = 1;
  size_t repeats = 1;
  if (params.granularity() != Granularity::per_tensor) {
    const auto axis = static_cast<size_t>(inverse_order(mapping.order)[params.axis()]);
    require(
        params.granularity() == Granularity::per_channel && axis < mapping.output_axes,
        "the weights must be quantized per tensor, or along an axis of groups or output channels");
    const auto output_shape = std::span(mapping.ordered_shape).first(mapping.output_axes);
    count = static_cast<size_t>(element_count(output_shape));
    repeats = static_cast<size_t>(element_count(output_shape.subspan(axis + 1)));
  }
  check_memory(count, ops::kListBytesPerOutput);
  spec.weight_scales.resize(count);
  spec.weight_zero_points.resize(count);
  for (size_t output = 0; output < count; ++output) {
    const size_t index = output / repeats % params.scales().size();
    spec.weight_scales[output] = static_cast<float>(params.scales()[index]);
    spec.weight_zero_points[output] = static_cast<int32_t>(params.zero_points()[index]);
  }
}

// The integers of a quantized bias are added as they are, which is right in one unit only.
void check_bias_units(const Tensor& bias, const ops::ProductSpec& spec) {
  const QuantParams& params = bias.quant_params();
  const auto outputs = static_cast<size_t>(bias.size());
  for (size_t output = 0; output < outputs; ++output) {
    const size_t own = output * params.scales().size() / outputs;
    const float unit =
        spec.input.scale * spec.weight_scales[output * spec.weight_scales.size() / outputs];
    require(std::abs(params.scales()[own] / unit - 1) < 1e-6 && params.zero_points()[own] == 0,
            "a quantized bias needs zero point 0 and the input's scale times the weights' (", unit,
            "), but has ", params.zero_points()[own], " and ", params.scales()[own],
            "; pass its dequantized values instead");
  }
}

template <typename Options>
ops::ProductSpec product_spec(const Tensor& weights, const ops::WeightMapping& mapping,
                              const std::optional<Tensor>& bias, const Options& options) {
  ops::ProductSpec spec{.input = options.input,
                        .output = options.output,
                        .bounds = {options.min, options.max},
                        .plain_sums = options.plain_sums};
  const bool has_params = !options.weight_scales.empty() || !options.weight_zero_points.empty();
  require(!has_params || (!is_float(weights.dtype()) && !weights.is_quantized()),
          "weight scales and zero points are options for plain integer weights, but these are ",
          weights.is_quantized() ? "a quantized tensor" : name_of(weights.dtype()));
  if (!options.weight_scales.empty()) spec.weight_scales = options.weight_scales;
  if (!options.weight_zero_points.empty()) spec.weight_zero_points = options.weight_zero_points;
  const bool takes_blocks = std::is_same_v<Options, MatMulOptions>;
  if (mapping.params &&
      (!takes_blocks || mapping.params->granularity() != Granularity::per_block)) {
    take_weight_params(mapping, *mapping.params, spec);
  }
  if (bias) {
    if (bias->is_quantized() && !spec.weight_scales.empty()) check_bias_units(*bias, spec);
    spec.bias = bias->dtype() == DType::bf16 ? ops::cast_to(*bias, DType::f32) : bias->int_repr();
  }
  return spec;
}

ops::PackedWeights pack(const Tensor& weights, const std::optional<Tensor>& bias,
                        const ConvolutionOptions& options) {
  const auto mapping = std::make_shared<ops::WeightMapping>(map_weights(weights, options));
  const ops::ConvolutionSpec spec = {
      {.strides = options.strides, .dilations = options.dilations, .padding = options.padding},
      options.groups,
      product_spec(weights, *mapping, bias, options)};
  return {ops::prepare_convolution(ordered_weights(weights, *mapping), spec), mapping};
}

// The parameters of a matrix in blocks, for [outputs, inputs]. In 64 bits they are as large as
// 4-bit weights, so the mapping drops them if the product's own, in f32, are the same numbers.
std::optional<QuantParams> take_blocks(const Tensor& weights, ops::WeightMapping& mapping) {
  if (!mapping.params || mapping.params->granularity() != Granularity::per_block) return {};
  QuantParams blocks = permute_params(*mapping.params, weights.shape(), mapping.order);
  require(blocks.axis() == 1,
          "the weights' blocks lie along the output channels, but must lie along the inputs");
  if (std::ranges::all_of(blocks.scales(), [](double s) { return static_cast<float>(s) == s; })) {
    mapping.params.reset();
    mapping.block_size = blocks.block_size();
  }
  return blocks;
}

ops::PackedWeights pack(const Tensor& weights, const std::optional<Tensor>& bias,
                        const MatMulOptions& options) {
  require(weights.rank() == 2, "the weights have shape ", weights.shape(),
          ", but must be a matrix");
  require(!options.input_scale_per_call || is_8_bit(options.input.type), "the input is ",
          options.input.type, ", but a scale for each call needs u8 or s8");
  require(
      !bias || !bias->is_quantized() ||
          (is_8_bit(options.input.type) && !options.input_scale_per_call),
      "a quantized bias needs an input with a fixed scale; pass its dequantized values instead");
  const auto mapping = std::make_shared<ops::WeightMapping>(
      map_weights(weights, options.transposed ? std::vector{0, 1} : std::vector{1, 0}, 1));
  const Tensor ordered = ordered_weights(weights, *mapping);
  const DType type = weights.dtype();
  if (!is_8_bit(type) && !is_4_bit(type) && type != DType::u2 && type != DType::s2) {
    if (!is_float(type) || type == DType::f64) {
      fail(ErrorCode::unsupported, "the weights are ", type,
           ", but must be f32, f16, bf16, or integers of 8, 4 or 2 bits");
    }
    return {ops::prepare_grouped_matmul(ordered, options.groups,
                                        product_spec(weights, *mapping, bias, options)),
            mapping};
  }
  const std::optional<QuantParams> blocks = take_blocks(weights, *mapping);
  return {ops::prepare_quantized_matmul(
              ordered, {product_spec(weights, *mapping, bias, options), options.groups, blocks,
                        options.quantize_input, options.input_scale_per_call}),
          mapping};
}

template <typename Options>
ops::PackedWeights pack_as(const char* name, const Tensor& weights,
                           const std::optional<Tensor>& bias, const Options& options) {
  const DefaultFloatMode mode;
  return entry_point(name, [&] { return pack(weights, bias, options); });
}

}  // namespace

WeightedOperator::WeightedOperator(const char* name, const ops::PackedWeights& weights,
                                   Encoding input, Encoding output, bool scale_per_call)
    : Operator(name, weights.prepared, input, output, scale_per_call), mapping_(weights.mapping) {}

Tensor WeightedOperator::unpack() const {
  return entry_point("unpack", [&] {
    const auto& product = static_cast<const ops::PreparedProduct&>(prepared());
    Tensor weights =
        ops::cast_to(product.unpack(), mapping_->type).reshape(mapping_->ordered_shape);
    if (mapping_->block_size > 0) {
      weights = weights.with_quant_params(ops::block_params(product, mapping_->block_size));
    }
    weights = weights.permute(inverse_order(mapping_->order)).contiguous();
    return mapping_->params ? weights.with_quant_params(*mapping_->params) : weights;
  });
}

Convolution::Convolution(const Tensor& weights, const std::optional<Tensor>& bias,
                         const ConvolutionOptions& options)
    : WeightedOperator("Convolution", pack_as("Convolution", weights, bias, options), options.input,
                       options.output) {}

MatMul::MatMul(const Tensor& weights, const std::optional<Tensor>& bias,
               const MatMulOptions& options)
    : WeightedOperator("MatMul", pack_as("MatMul", weights, bias, options), options.input,
                       options.output, options.input_scale_per_call) {}

}  // namespace lowbit
