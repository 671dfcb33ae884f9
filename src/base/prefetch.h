// Fetching ahead, for walks over scattered objects that are not in the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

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

/// Starts to fetch what `function` holds. libstdc++ keeps the address in its first word; any other
/// word there only wastes the fetch.
template <typename Signature>
void prefetch_target(const std::function<Signature>& function) noexcept {
  const std::byte(*target)[2 * kAlignment] = nullptr;
  std::memcpy(&target, static_cast<const void*>(&function), sizeof(target));
  prefetch(target);
}

}  // namespace lowbit
