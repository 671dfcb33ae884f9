// Fetching ahead, for walks over scattered objects that are not in the cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/memory.h"

namespace lowbit {

/// Starts to fetch `*object`. The pointer may be null or dangling.
template <typename T>
void prefetch(const T* object) noexcept {
  const auto address = reinterpret_cast<uintptr_t>(object);
  for (size_t offset = 0; offset < sizeof(T[1]); offset += kAlignment) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset));  // NOLINT
  }
}

}  // namespace lowbit
