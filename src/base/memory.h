// Owned, aligned, uninitialised memory.
#pragma once

#include <cstddef>
#include <memory>

namespace lowbit {

/// A cache line, and the widest vector of any back end.
inline constexpr size_t kAlignment = 64;

class MemoryAccount;

class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  /// Charges this thread's account (base/memory_account.h). Throws `limit_exceeded` if the memory
  /// is not to be had.
  explicit AlignedBuffer(size_t size);
  static AlignedBuffer zeroed(size_t size);

  std::byte* data() const noexcept { return data_.get(); }
  template <typename T>
  T* as() const noexcept {
    return reinterpret_cast<T*>(data());
  }
  size_t size() const noexcept { return data_ ? data_.get_deleter().size : 0; }

 private:
  struct Free {
    size_t size;
    std::shared_ptr<MemoryAccount> account;

    void operator()(std::byte* data) const noexcept;
  };

  std::unique_ptr<std::byte, Free> data_;
};

}  // namespace lowbit
