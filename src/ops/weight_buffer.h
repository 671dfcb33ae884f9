// Weights in the form that a kernel reads, and how a model comes to hold equal ones only once.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/memory.h"
#include "lowbit/tensor.h"

namespace lowbit::ops {

/// Immutable bytes, aligned to `kAlignment`. Copies are cheap and share them. While this thread has
/// a `WeightStore`, so do all that are made from equal bytes. While it loads through a cache
/// (cache/steps.h), they are that cache's.
class WeightBuffer {
 public:
  WeightBuffer() = default;
  explicit WeightBuffer(AlignedBuffer buffer);
  /// Borrows memory that `owner` keeps alive and unchanged.
  WeightBuffer(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);
  /// Copies bytes of any alignment, unless the store already has them.
  static WeightBuffer copy_of(std::span<const std::byte> bytes);

  const std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  template <typename T>
  const T* as() const {
    return reinterpret_cast<const T*>(data());
  }

 private:
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
};

/// The memory of a contiguous tensor.
inline std::span<const std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.raw_data()), tensor.byte_size()};
}

/// Sharing fewer bytes than this would save less than it costs.
inline constexpr size_t kLeastSharedBytes = 1024;

/// A contiguous tensor that will never be written again, or else an equal one from the store.
Tensor shared_constant(const Tensor& tensor);

/// While it lives, it lists the packed weights and constants that this thread makes. It keeps none
/// of them alive. No other thread may be given them until it ends.
///
/// The list is sorted by content, and not hashed: a comparison stops at the first byte that
/// differs, so most weights are hardly read, and only equal ones can be taken for each other.
class WeightStore {
 public:
  struct Index;

  WeightStore();
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  ~WeightStore();

 private:
  std::shared_ptr<Index> index_;
  Index* outer_;
};

}  // namespace lowbit::ops
