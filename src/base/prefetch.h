// Fetching ahead, for walks over scattered objects that are not in the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#include "base/memory.h"

namespace lowbit {

inline void prefetch_bytes(uintptr_t address, size_t bytes) noexcept {
  for (size_t offset = 0; offset < bytes; offset += kAlignment) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address need not be that of an object.
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset));
  }
}

/// Starts to fetch `*object`. The pointer may be null or dangling.
template <typename T>
void prefetch(const T* object) noexcept {
  prefetch_bytes(reinterpret_cast<uintptr_t>(object), sizeof(T[1]));
}

/// Starts to fetch what `function` holds. libstdc++ keeps the address in its first word; any other
/// word there only wastes the fetch.
template <typename Signature>
void prefetch_target(const std::function<Signature>& function) noexcept {
  uintptr_t target = 0;
  std::memcpy(&target, static_cast<const void*>(&function), sizeof(target));
  prefetch_bytes(target, 2 * kAlignment);
}

}  // namespace lowbit
