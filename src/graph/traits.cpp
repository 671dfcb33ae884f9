#include "graph/traits.h"

#include <algorithm>
#include <cmath>

namespace lowbit::graph {
namespace {

std::optional<ChannelMap> joined_to_normalization(ChannelMap map, const ChannelMap& after) {
  for (size_t c = 0; c < map.size(); ++c) {
    if (!after.scale.empty()) {
      const bool is_zero = map.scale[c] == 0 || after.scale[c] == 0;
      map.scale[c] *= after.scale[c];
      map.shift[c] *= after.scale[c];
      if (is_zero ? map.scale[c] != 0 : !std::isnormal(map.scale[c])) return {};
    }
    if (!after.shift.empty()) map.shift[c] += after.shift[c];
    if (!std::isfinite(map.shift[c])) return {};
  }
  map.is_normalization = after.shift.empty();
  return map;
}

}  // namespace

ops::Bounds compose(ops::Bounds first, ops::Bounds second) {
  return {std::clamp(first.min, second.min, second.max),
          std::clamp(first.max, second.min, second.max)};
}

bool is_unbounded(ops::Bounds bounds) {
  return bounds.min == ops::Bounds{}.min && bounds.max == ops::Bounds{}.max;
}

bool fits(const ChannelMap& map, int64_t channels, size_t trailing_axes) {
  return map.size() == 1 ||
         (static_cast<int64_t>(map.size()) == channels && map.trailing_axes == trailing_axes);
}

std::optional<ChannelMap> merged(ChannelMap first, ChannelMap second) {
  const size_t channels = std::max(first.size(), second.size());
  first.trailing_axes = std::max(first.trailing_axes, second.trailing_axes);
  first.broadcast(channels);
  second.broadcast(channels);
  const bool only_adds = second.scale.empty();
  if (only_adds && second.shift.empty()) std::swap(second.offset, second.shift);
  if (!second.offset.empty()) return {};
  if (first.is_normalization) return joined_to_normalization(std::move(first), second);
  if (!first.shift.empty() || (!only_adds && !first.scale.empty())) return {};
  if (!only_adds) first.scale = std::move(second.scale);
  first.shift = std::move(second.shift);
  return first;
}

}  // namespace lowbit::graph
