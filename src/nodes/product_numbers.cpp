#include "nodes/product_numbers.h"

#include <algorithm>
#include <cmath>

#include "ops/cast.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"

namespace lowbit::nodes {
namespace {

// For a list with one value, or one for each channel.
float of_channel(std::span<const float> values, size_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

// Keeps the elements in their order in memory, so that all passes over them are sequential.
Tensor scaled_weights(const Tensor& weights, std::span<const float> scales) {
  const std::vector<int> order = memory_order(weights);
  const Tensor stored = weights.permute(order);
  Tensor scaled = Tensor::empty(DType::f32, stored.shape());
  ops::cast_elements(stored, DType::f32, scaled.raw_data());
  float* next = scaled.data<float>();
  const float* end = next + scaled.size();
  scaled = scaled.permute(inverse_order(order));
  const auto channels = static_cast<size_t>(scaled.shape()[0]);
  const int64_t run = scaled.strides()[0];
  for (size_t channel = 0; next < end; channel = (channel + 1) % channels) {
    const float scale = of_channel(scales, channel);
    for (int64_t i = 0; i < run; ++i) *next++ *= scale;
  }
  return scaled;
}

}  // namespace

bool are_usable_scales(std::span<const float> scales) {
  return std::all_of(scales.begin(), scales.end(),
                     [](float scale) { return scale > 0 && std::isfinite(scale); });
}

bool is_in_units_of_sums(const graph::QuantizedConstant& bias, float data_scale,
                         std::span<const float> weight_scales) {
  // Quantizers round the product of the scales in their own ways: allow its last bit to differ.
  constexpr float kOneBit = 0x1p-23F;
  const size_t count = std::max(bias.scales.size(), weight_scales.size());
  if (bias.integers->type.dtype != DType::s32 || bias.scales.empty() || weight_scales.empty()) {
    return false;
  }
  if (std::min(bias.scales.size(), weight_scales.size()) != 1 &&
      bias.scales.size() != weight_scales.size()) {
    return false;
  }
  for (size_t c = 0; c < count; ++c) {
    const float unit = data_scale * of_channel(weight_scales, c);
    if (!(std::abs(of_channel(bias.scales, c) - unit) <= unit * kOneBit)) return false;
  }
  return std::all_of(bias.zero_points.begin(), bias.zero_points.end(),
                     [](int32_t zero_point) { return zero_point == 0; });
}

Tensor per_channel(const Tensor& values, int64_t channels, std::string_view role) {
  const bool is_one = values.size() == 1;
  require(is_one || (values.size() == channels && values.shape().back() == channels), "the ", role,
          " has shape ", values.shape(), ", but there are ", channels, " output channels");
  return Tensor::wrap(values.raw_data(), values.dtype(), {channels}, {is_one ? 0 : 1}).clone();
}

bool is_safe_to_fold(const graph::ChannelMap& map) {
  return is_finite(map) && std::all_of(map.scale.begin(), map.scale.end(),
                                       [](float scale) { return std::abs(scale) <= 0x1p64F; });
}

void fold_channel_map(const graph::ChannelMap& map, Tensor& weights, ops::ProductSpec& spec) {
  const auto channels = static_cast<size_t>(weights.shape()[0]);
  const std::vector<double> given =
      spec.bias ? ops::elements_as<double>(*spec.bias) : std::vector<double>(channels);
  const bool is_real = !spec.bias || is_float(spec.bias->dtype());
  std::vector<float> bias;
  std::vector<float> scales;
  for (size_t c = 0; c < channels; ++c) {
    const float weight_scale = of_channel(spec.weight_scales, c);
    const double real = is_real ? given[c] : given[c] * spec.input.scale * weight_scale;
    bias.push_back(static_cast<float>(real * of_channel(map.scale, c) + of_channel(map.shift, c)));
    scales.push_back(weight_scale * of_channel(map.scale, c));
  }
  spec.bias = ops::vector_tensor(bias);
  if (is_float(weights.dtype())) {
    weights = scaled_weights(weights, map.scale);
  } else {
    spec.weight_scales = std::move(scales);
  }
}

}  // namespace lowbit::nodes
