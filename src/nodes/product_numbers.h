// Arithmetic on the weights, scales and bias of a product, before they are packed.
#pragma once

#include <span>
#include <string_view>

#include "graph/traits.h"
#include "ops/product.h"

namespace lowbit::nodes {

/// All positive and finite.
bool are_usable_scales(std::span<const float> scales);

/// Whether a dequantized bias can be added to the integer sums as it is.
bool is_in_units_of_sums(const graph::QuantizedConstant& bias, float data_scale,
                         std::span<const float> weight_scales);

/// A new vector of `channels` elements, from that many or from one. `role` names it in the error.
Tensor per_channel(const Tensor& values, int64_t channels, std::string_view role);

/// Whether the map's scales leave any plausible weight finite. A mask's factor of -3e38 does not,
/// and an infinite weight would turn an input of 0 into NaN.
bool is_safe_to_fold(const graph::ChannelMap& map);

/// Changes the weights, whose first axis is the output channel, or their scales, and the bias, so
/// that the product includes `map`.
void fold_channel_map(const graph::ChannelMap& map, Tensor& weights, ops::ProductSpec& spec);

}  // namespace lowbit::nodes
