#include "graph/traits.h"

#include <algorithm>
#include <cmath>

namespace lowbit::graph {

std::optional<QuantizedConstant> quantized_constant(const Value* value) {
  const auto* dequantizes = producer_trait<Dequantizes>(value);
  return dequantizes ? dequantizes->quantized_constant(*value->producer) : std::nullopt;
}

bool is_fixed(const Value* value) {
  return value->constant || (producer_trait<Dequantizes>(value) && value->producer->constant(0) &&
                             constant_values(*value->producer));
}

ops::Bounds compose(ops::Bounds first, ops::Bounds second) {
  return {std::clamp(first.min, second.min, second.max),
          std::clamp(first.max, second.min, second.max)};
}

bool is_unbounded(ops::Bounds bounds) {
  return bounds.min == ops::Bounds{}.min && bounds.max == ops::Bounds{}.max;
}

bool fits(const ChannelMap& map, int64_t channels, size_t trailing_axes) {
  return map.scale.size() == 1 ||
         (std::ssize(map.scale) == channels && map.trailing_axes == trailing_axes);
}

bool is_finite(const ChannelMap& map) {
  const auto finite = [](float value) { return std::isfinite(value); };
  return std::all_of(map.scale.begin(), map.scale.end(), finite) &&
         std::all_of(map.shift.begin(), map.shift.end(), finite);
}

ChannelMap compose(const ChannelMap& first, const ChannelMap& second) {
  ChannelMap result{.input = first.input,
                    .trailing_axes = std::max(first.trailing_axes, second.trailing_axes)};
  for (size_t c = 0; c < std::max(first.scale.size(), second.scale.size()); ++c) {
    const size_t a = c % first.scale.size();
    const size_t b = c % second.scale.size();
    result.scale.push_back(first.scale[a] * second.scale[b]);
    result.shift.push_back(
        static_cast<float>(double{first.shift[a]} * second.scale[b] + second.shift[b]));
  }
  return result;
}

}  // namespace lowbit::graph
