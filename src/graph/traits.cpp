#include "graph/traits.h"

#include <algorithm>

namespace lowbit::graph {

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
  if (!first.shift.empty() || (!only_adds && !first.scale.empty())) return {};
  if (!only_adds) first.scale = std::move(second.scale);
  first.shift = std::move(second.shift);
  return first;
}

}  // namespace lowbit::graph
