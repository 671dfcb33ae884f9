// Placing buffers with known lifetimes in one block of memory.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace lowbit::runtime {

struct Lifetime {
  size_t size;
  size_t first;  ///< The step that writes the buffer.
  size_t last;   ///< The last step that needs it.
};

struct ArenaLayout {
  std::vector<size_t> offsets;  ///< Multiples of `kAlignment`.
  size_t size = 0;
};

/// Buffers that are alive at the same step do not overlap. They must be given in the order of their
/// first steps. Takes O(n log n) time.
ArenaLayout lay_out_arena(std::span<const Lifetime> buffers);

}  // namespace lowbit::runtime
