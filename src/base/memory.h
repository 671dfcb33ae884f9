// Owned, aligned, uninitialised memory.
#pragma once

#include <cstddef>
#include <memory>

namespace lowbit {

/// A cache line, and the widest vector of any back end.
inline constexpr size_t kAlignment = 64;

class MemoryAccount;

/// `size`, rounded up by an eighth at most. Memory that grows by such steps is seldom allocated
/// anew.
size_t size_class(size_t size);

class AlignedBuffer {
 public:
  /// A large lasting block, such as weights, gets pages of its own. A passing one comes from the
  /// heap, where the next run finds its pages already mapped. While a model loads, both come
  /// from base/page_recycler.h.
  enum class Lifetime : bool { lasting, passing };

  AlignedBuffer() = default;
  /// Charges this thread's account (base/memory_account.h). Throws `limit_exceeded` if the memory
  /// is not to be had.
  explicit AlignedBuffer(size_t size, Lifetime lifetime = Lifetime::lasting);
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
    std::byte* block;
    size_t mapped_size;  // 0 for a block from the heap.
    std::shared_ptr<MemoryAccount> account;

    void operator()(std::byte* data) const noexcept;
  };

  std::unique_ptr<std::byte, Free> data_;
};

}  // namespace lowbit
