// Walking strided memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "lowbit/tensor.h"

namespace lowbit {

/// One loop of a copy: its length, and the strides of the source and the destination.
struct CopyAxis {
  int64_t size;
  int64_t from;
  int64_t to;
};

/// The fewest loops, outermost first, that visit the same elements in the same order; at least one.
std::vector<CopyAxis> merge_axes(const Shape& shape, const Strides& from, const Strides& to);

/// Calls `body(from, to, run)` for each part of the innermost loop that lies within positions
/// `begin` to `end` of the nested loops. The offsets are those of its first position.
template <typename Body>
void for_each_run(std::span<const CopyAxis> axes, int64_t begin, int64_t end, const Body& body) {
  const CopyAxis inner = axes.empty() ? CopyAxis{1, 0, 0} : axes.back();
  while (begin < end) {
    int64_t from = 0;
    int64_t to = 0;
    int64_t rest = begin;
    for (size_t axis = axes.size(); axis-- > 0 && rest > 0; rest /= axes[axis].size) {
      from += rest % axes[axis].size * axes[axis].from;
      to += rest % axes[axis].size * axes[axis].to;
    }
    const int64_t count = std::min(inner.size - begin % inner.size, end - begin);
    body(from, to, CopyAxis{count, inner.from, inner.to});
    begin += count;
  }
}

/// Calls `body(from, to)` with the offsets of each of those positions.
template <typename Body>
void for_each_offset(std::span<const CopyAxis> axes, int64_t begin, int64_t end, const Body& body) {
  for_each_run(axes, begin, end, [&](int64_t from, int64_t to, CopyAxis run) {
    for (int64_t i = 0; i < run.size; ++i) body(from + i * run.from, to + i * run.to);
  });
}

/// The addresses from a tensor's lowest byte to one past its highest.
struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

AddressRange address_range(const Tensor& tensor);

inline bool overlap(AddressRange a, AddressRange b) {
  return a.begin < a.end && b.begin < b.end && a.begin < b.end && b.begin < a.end;
}

/// The axes from the longest stride to the shortest; those of size 1 or stride 0 keep their place.
std::vector<int> memory_order(const Tensor& tensor);

/// The permutation that undoes `order`.
std::vector<int> inverse_order(std::span<const int> order);

}  // namespace lowbit
