#pragma once

#include <algorithm>
#include <vector>

namespace lowbit::ops {

/// `(x + offset) * scale + shift` for each channel, with each operation rounded to f32. An empty
/// list leaves its operation out; the others have one length.
struct ChannelConstants {
  std::vector<float> offset = {};
  std::vector<float> scale = {};
  std::vector<float> shift = {};

  size_t size() const { return std::max({offset.size(), scale.size(), shift.size()}); }

  /// Repeats single values for this many channels.
  void broadcast(size_t channels) {
    for (std::vector<float>* list : {&offset, &scale, &shift}) {
      if (list->size() == 1) list->assign(channels, float{list->front()});
    }
  }

  /// With all three lists. Adding -0 changes nothing, not even the sign of a zero.
  ChannelConstants completed() const {
    const auto or_else = [&](const std::vector<float>& list, float neutral) {
      return list.empty() ? std::vector(size(), neutral) : list;
    };
    return {or_else(offset, -0.0F), or_else(scale, 1), or_else(shift, -0.0F)};
  }
};

}  // namespace lowbit::ops
