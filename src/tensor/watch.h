// Knowing whether anything looks at a tensor's elements. The cache of packed weights stores only
// the tensors that are looked at; see cache/steps.h.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "lowbit/tensor.h"

namespace lowbit {

/// Belongs to some memory, and is shared by all views of it.
struct TensorWatch {
  /// `Tensor::raw_data` sets it, on any thread.
  std::atomic<bool> is_read = false;
};

/// None of these counts as reading.
struct TensorAccess {
  /// A row-major tensor at `data`, which `watch` keeps alive.
  static Tensor watched(const std::shared_ptr<TensorWatch>& watch, const void* data, DType type,
                        Shape shape);
  static TensorWatch* watch_of(const Tensor& tensor) {
    return tensor.data_ ? tensor.watch_ : nullptr;
  }

  /// Tells views apart. It is no way to their elements.
  static uintptr_t address_of(const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data_.get());
  }
  static int place_in_byte(const Tensor& tensor) { return tensor.place_in_byte_; }

  /// Any other view of the memory from a tensor's first byte on, which it keeps alive.
  static Tensor view_as(const Tensor& tensor, DType type, Shape shape, Strides strides = {});
};

}  // namespace lowbit
