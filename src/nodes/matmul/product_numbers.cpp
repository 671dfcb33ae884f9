#include "nodes/matmul/product_numbers.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::nodes {
namespace {

// For a list with one value, or one for each channel.
float of_channel(std::span<const float> values, size_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

}  // namespace

bool are_usable_scales(std::span<const float> scales) {
  return std::all_of(scales.begin(), scales.end(),
                     [](float scale) { return scale > 0 && std::isfinite(scale); });
}

bool is_in_units_of_sums(const QuantizedConstant& bias, float data_scale,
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

bool suits_integer_scales(const graph::ChannelMap& map) {
  const ops::ChannelConstants constants = map.completed();
  const auto is_moderate = [](float value) { return std::abs(value) <= 0x1p40F; };
  const auto is_scale = [&](float scale) { return scale >= 0x1p-40F && is_moderate(scale); };
  return std::ranges::all_of(constants.scale, is_scale) &&
         std::ranges::all_of(constants.offset, is_moderate) &&
         std::ranges::all_of(constants.shift, is_moderate);
}

void append_channel_map(graph::ChannelMap map, size_t channels, ops::ProductSpec& spec) {
  map.broadcast(channels);
  const ops::ChannelConstants constants = map.completed();
  if (!is_8_bit(spec.output.type)) {
    spec.map = constants;
    return;
  }
  // Bytes are far coarser than what multiplying the constants out can lose.
  const std::vector<double> given =
      spec.bias ? ops::elements_as<double>(*spec.bias) : std::vector<double>(channels);
  const bool is_real = !spec.bias || is_float(spec.bias->dtype());
  std::vector<float> bias;
  std::vector<float> weight_scales;
  for (size_t c = 0; c < channels; ++c) {
    const float weight_scale = of_channel(spec.weight_scales, c);
    const double real =
        (is_real ? given[c] : given[c] * spec.input.scale * weight_scale) + constants.offset[c];
    bias.push_back(static_cast<float>(real * constants.scale[c] + constants.shift[c]));
    weight_scales.push_back(weight_scale * constants.scale[c]);
  }
  spec.bias = ops::vector_tensor(bias);
  spec.weight_scales = std::move(weight_scales);
}

}  // namespace lowbit::nodes
