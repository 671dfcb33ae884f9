// Fetching ahead, for walks over scattered objects that are not in the cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/memory.h"

namespace lowbit {

/// Starts to fetch `*object`. The pointer may be null or dangling.
template <typename T>
void prefetch(const T* object) noexcept {
  constexpr size_t kSize = sizeof(T[1]);
  const auto address = reinterpret_cast<uintptr_t>(object);
  for (size_t offset = 0; offset < kSize; offset += kAlignment) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address need not be that of an object.
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset));
  }
}

}  // namespace lowbit
