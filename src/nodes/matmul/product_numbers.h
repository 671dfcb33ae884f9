// Arithmetic on the weights, scales and bias of a product, before they are packed.
#pragma once

#include <span>
#include <string_view>

#include "nodes/quantize/quantize.h"
#include "ops/matmul/product.h"

namespace lowbit::nodes {

/// All positive and finite.
bool are_usable_scales(std::span<const float> scales);

/// Whether a dequantized bias can be added to the integer sums as it is.
bool is_in_units_of_sums(const QuantizedConstant& bias, float data_scale,
                         std::span<const float> weight_scales);

/// A new vector of `channels` elements, from that many or from one. `role` names it in the error.
Tensor per_channel(const Tensor& values, int64_t channels, std::string_view role);

/// Whether the map can join the scales of an 8-bit product without leaving the range of f32.
bool suits_integer_scales(const graph::ChannelMap& map);

/// Makes `map` a part of the output stage of a product with this many output channels.
void append_channel_map(graph::ChannelMap map, size_t channels, ops::ProductSpec& spec);

}  // namespace lowbit::nodes
