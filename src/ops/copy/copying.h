// What the steps that only copy elements share. They go by an element's size, not by its type.
#pragma once

#include <cstring>

#include "ops/step.h"
#include "tensor/shape.h"

namespace lowbit::ops {

/// The smallest copy that is worth a task of its own.
inline constexpr size_t kGrainBytes = size_t{64} * 1024;

/// The product of the sizes of the axes from `begin` up to `end`.
size_t count_of(const Shape& shape, size_t begin, size_t end);

/// The bytes of one index of the axes before `axis`. Throws for the packed types.
size_t bytes_from(DType type, const Shape& shape, size_t axis);

inline const std::byte* input_bytes(const Buffers& buffers, size_t input = 0) {
  return static_cast<const std::byte*>(buffers.inputs[input]);
}

inline std::byte* output_bytes(const Buffers& buffers) {
  return static_cast<std::byte*>(buffers.outputs[0]);
}

/// `memcpy` without a call for single elements.
inline void copy_item(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes == 1) {
    *to = *from;
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

/// Copies `count` items of `bytes` each. Short ones take no call each.
void copy_items(std::byte* to, ptrdiff_t to_stride, const std::byte* from, ptrdiff_t from_stride,
                size_t bytes, size_t count);

/// Does nothing if `to` is `from`.
void copy_bytes(std::byte* to, const std::byte* from, size_t bytes, Executor& executor);

/// Writes one element over and over.
class Fill {
 public:
  /// Zeros.
  Fill() = default;
  Fill(const void* element, size_t size);
  /// Throws unless the tensor has one element, of a type that is not packed.
  explicit Fill(const Tensor& element);

  void operator()(std::byte* to, size_t bytes) const;
  void operator()(std::byte* to, size_t bytes, Executor& executor) const;

 private:
  uint64_t pattern_ = 0;
};

/// s32 or s64 indices, of which negative ones count from the end.
class Indices {
 public:
  Indices(DType type, const void* data) : data_(data), is_wide_(type == DType::s64) {}

  int64_t operator[](size_t i) const {
    return is_wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }
  /// Index `i` counted from the start; at least `length` if it is out of range.
  size_t on_axis(size_t i, int64_t length) const {
    const int64_t index = (*this)[i];
    return static_cast<size_t>(index < 0 ? index + length : index);
  }
  /// Throws unless `count` indices, from number `first` on and `stride` apart, lie on such an axis.
  void check(size_t count, int64_t length, size_t first = 0, size_t stride = 1) const;

 private:
  const void* data_;
  bool is_wide_;
};

}  // namespace lowbit::ops
