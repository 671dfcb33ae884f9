// A trait with which a pass can prove that an operator keeps the items along an axis apart.
#pragma once

#include <cstddef>

namespace lowbit::graph {

/// Combines only elements of its first input that differ in nothing but their last few indices.
struct LineWise {
  /// How many those are, for an input of this rank.
  virtual size_t mixed_axes(size_t rank) const = 0;
};

}  // namespace lowbit::graph
