#include "nodes/matmul/product.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "nodes/elementwise/elementwise.h"
#include "nodes/matmul/product_numbers.h"
#include "ops/chain.h"
#include "ops/matmul/dynamic_matmul.h"

namespace lowbit::nodes {
namespace {

Binding bind_with_residual(const ops::PreparedProduct& packed, const ops::QuantizedBinarySpec& add,
                           const Expression& activation, std::span<const Shape> shapes) {
  const size_t residual = shapes.size() - 1;
  if (packed.output_shape(shapes[0]) == shapes[residual]) {
    return {.step = packed.reshape(shapes), .overwritable = 1U << residual};
  }
  // Free sizes turned out to broadcast, which the output stage cannot do.
  const ops::Step product = packed.reshape(shapes.first(residual));
  const std::array addends = {product.output_shape, shapes[residual]};
  const ops::Step sum =
      ops::chain_steps(product, residual, add.a.type, owning_step(prepare_add(add), addends));
  if (activation.empty()) return {sum};
  return {
      ops::chain_steps(sum, shapes.size(), DType::f32,
                       owning_step(ops::prepare_expression(activation), {&sum.output_shape, 1}))};
}

}  // namespace

bool may_be_equal(const TensorType& a, const TensorType& b) {
  const auto agree = [](int64_t x, int64_t y) {
    return x == y || (std::min(x, y) == kUnknown && std::max(x, y) != 1);
  };
  return a.shape && b.shape &&
         std::equal(a.shape->begin(), a.shape->end(), b.shape->begin(), b.shape->end(), agree);
}

bool is_channel_vector(const TensorType& vector, const TensorType& output, int64_t channels) {
  const int64_t size = vector.size();
  return size != kUnknown && vector.shape->size() <= (output.shape ? output.shape->size() : 1) &&
         (size == 1 || (size == channels && size == vector.dimension(-1)));
}

std::vector<TensorType> Product::infer(const Node& node) const {
  check_same_type(node.input(kData), node.input(kDataZeroPoint), "the input's zero point");
  if (is_8_bit(node.input_type(kData).dtype)) {
    check_same_type(node.input(kWeights), node.input(kWeightZeroPoint), "the weights' zero point");
  }
  return {{output_, output_shape(node.input_type(kData), node.input_type(kWeights))}};
}

// A zero point that changes from run to run must not cost the packed weights.
bool Product::has_late_zero_point(const Node& node) const {
  return output_ == DType::s32 && packs_weights(node) && node.input(kDataZeroPoint) &&
         !node.constant(kDataZeroPoint);
}

Need Product::need(const Node& node, size_t input) const {
  if (input == kDataZeroPoint && has_late_zero_point(node)) return Need::data;
  if (input == kWeights) return packs_weights(node) ? Need::value : Need::data;
  return input == kData || input == kResidual ? Need::data : Need::value;
}

void Product::simplify(Node& node) {
  const DType type = node.input_type(kData).dtype;
  if (!is_8_bit(type)) return;
  node.set_input(kData, node.input(kData), take_encoding(node, type, kDataScale));
  node.output_encoding = take_encoding(node, output_, kOutputScale);
}

int64_t Product::channels_of(const TensorType& weights) const {
  return weights.dimension(static_cast<int64_t>(channel_axis()));
}

size_t Product::encoded_inputs(const Node& node) const {
  return packs_weights(node) && is_fixed(node.input(kWeights)) ? 1 : 2;
}

bool Product::adopt_integers(Graph& graph, Node& node) {
  if (map_ && !suits_integer_scales(*map_)) return false;
  if (encoded_inputs(node) == 2) return true;
  const std::optional<QuantizedConstant> weights = quantized_constant(node.input(kWeights));
  if (!weights || !is_8_bit(weights->integers->type.dtype) || !are_usable_scales(weights->scales) ||
      (weights->scales.size() > 1 && weights->axis != channel_axis())) {
    return false;
  }
  const float data_scale = node.input(kData)->producer->reads(0).scale;
  const auto has_normal_unit = [&](float scale) { return std::isnormal(data_scale * scale); };
  if (!std::ranges::all_of(weights->scales, has_normal_unit)) return false;
  node.set_input(kWeights, weights->integers);
  node.set_input(kWeightScale, graph.add_constant(ops::vector_tensor(weights->scales)));
  node.set_input(kWeightZeroPoint, graph.add_constant(ops::vector_tensor(weights->zero_points)));

  // Any other bias stays behind its DQ node, and so arrives as real values.
  const std::optional<QuantizedConstant> bias = quantized_constant(node.input(kBias));
  if (bias && is_in_units_of_sums(*bias, data_scale, weights->scales)) {
    node.set_input(kBias, bias->integers);
  }
  return true;
}

bool Product::is_open_to_fusion(const Node& node) const {
  return packs_weights(node) && !residual_ && activation_.empty() &&
         (node.output_encoding || is_float(node.output().type.dtype));
}

bool Product::absorb_clamp(const Node& node, ops::Bounds bounds) {
  if (!is_open_to_fusion(node)) return false;
  bounds_ = compose(bounds_, bounds);
  return true;
}

bool Product::absorb_channel_map(const Node& node, const ChannelMap& map) {
  if (!is_open_to_fusion(node) || !is_unbounded(bounds_) || !fits(map, channels(node))) {
    return false;
  }
  std::optional<ChannelMap> whole = map_ ? merged(*map_, map) : map;
  const bool has_float_weights = node.constant(kWeights) && is_float(node.reads(kWeights).type);
  if (!whole || (!has_float_weights && !suits_integer_scales(*whole))) return false;
  map_ = std::move(whole);
  return true;
}

bool Product::absorb_bias(Node& node, Value& bias) {
  if (!is_open_to_fusion(node) || has_fusions() || node.input(kBias) ||
      !is_channel_vector(bias.type, node.output().type, channels(node))) {
    return false;
  }
  node.set_input(kBias, &bias);
  return true;
}

bool Product::absorb_residual(Node& node, const Node& sum, size_t addend, ops::Bounds bounds) {
  if (!is_open_to_fusion(node) || !may_be_equal(node.output().type, sum.input_type(addend))) {
    return false;
  }
  residual_ = {node.writes(), bounds};
  node.set_input(kResidual, sum.input(addend), sum.input_encoding(addend));
  return true;
}

bool Product::absorb_activation(const Node& node, const Expression& activation) {
  const TensorType& output = node.output().type;
  const auto suits = [&](const Tensor& constant) {
    return is_channel_vector({constant.dtype(), constant.shape()}, output, channels(node));
  };
  if (!packs_weights(node) || !activation_.empty() || !output.shape || output.dtype != DType::f32 ||
      !std::ranges::all_of(activation.constants, suits)) {
    return false;
  }
  activation_ = activation;
  return true;
}

Encoding Product::encoding(const Node& node, const Values& values, Input scale) {
  const Encoding on_edge =
      scale == kOutputScale ? node.writes() : node.reads(scale == kDataScale ? kData : kWeights);
  if (!values[scale] && !values[scale + 1]) return on_edge;
  return encoding_of(on_edge.type, values[scale], values[scale + 1]);
}

float Product::take_sign(Encoding& data, Encoding& output) {
  const bool differ = std::signbit(data.scale) != std::signbit(output.scale);
  data.scale = std::abs(data.scale);
  output.scale = std::abs(output.scale);
  return differ ? -1.0F : 1.0F;
}

ops::ProductSpec Product::spec_of(const Node& node, const Values& values, int64_t channels) const {
  ops::ProductSpec spec{.input = encoding(node, values, kDataScale),
                        .output = encoding(node, values, kOutputScale),
                        .weight_scales = {node.reads(kWeights).scale},
                        .weight_zero_points = {node.reads(kWeights).zero_point},
                        .bounds = bounds_,
                        .activation = activation_};
  // The quantized weights of a float product have theirs in blocks, and `pack` reads those.
  const bool is_integer = is_8_bit(spec.input.type);
  if (const Tensor* scales = values[kWeightScale]; scales && is_integer) {
    spec.weight_scales = ops::elements_as<float>(per_channel(*scales, channels, "weight scale"));
  }
  if (const Tensor* points = values[kWeightZeroPoint]; points && is_integer) {
    spec.weight_zero_points =
        ops::elements_as<int32_t>(per_channel(*points, channels, "weight zero point"));
  }
  const float factor = weight_factor_ * take_sign(spec.input, spec.output);
  for (float& scale : spec.weight_scales) scale *= factor;
  if (values[kBias]) spec.bias = per_channel(*values[kBias], channels, "bias");
  if (residual_) {
    spec.residual = {node.reads(kResidual), spec.output, residual_->bounds};
    spec.output = residual_->product;
  }
  return spec;
}

Binder Product::prepare(const Node& node, const Values& values) const {
  const TensorType weights = {values[kWeights]->dtype(), values[kWeights]->shape()};
  output_shape({node.input_type(kData).dtype}, weights);  // Checks a shape that was not yet known.
  ops::ProductSpec spec = spec_of(node, values, channels_of(weights));
  if (map_) append_channel_map(*map_, static_cast<size_t>(channels_of(weights)), spec);
  const std::shared_ptr packed = pack(values, spec);
  if (has_late_zero_point(node)) {
    return [this, packed, type = spec.input.type](std::span<const Shape> shapes) {
      return Binding{
          ops::with_late_zero_point(*packed, type, shapes, batch_axes(shapes[0].size()))};
    };
  }
  if (!spec.residual) return binder_of(packed);
  const ops::QuantizedBinarySpec add = {spec.output, spec.residual->input, spec.residual->output,
                                        spec.residual->bounds};
  return [this, packed, add](std::span<const Shape> shapes) {
    return bind_with_residual(*packed, add, activation_, shapes);
  };
}

}  // namespace lowbit::nodes
