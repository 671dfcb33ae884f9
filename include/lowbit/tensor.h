#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "lowbit/dtype.h"
#include "lowbit/export.h"
#include "lowbit/quant_params.h"

namespace lowbit {

struct TensorWatch;

using Shape = std::vector<int64_t>;
/// Distances between neighbours along each axis, in elements. They may be zero or negative.
using Strides = std::vector<int64_t>;

/// A strided view of shared memory. Copies are cheap and share their elements. A quantized tensor
/// is an integer tensor that carries `QuantParams`; its views and copies carry them along, and
/// throw where no parameters could describe the result. Negative axes and indices count from the
/// end.
class LOWBIT_API Tensor {
 public:
  /// Called once, with the wrapped pointer, when the last view of the memory dies.
  using Deleter = std::function<void(void*)>;

  /// A tensor with no elements and shape {0}.
  Tensor() = default;

  /// A new row-major tensor with unspecified contents.
  static Tensor empty(DType type, Shape shape);
  /// A view of the caller's memory, with no copy. Empty `strides` mean row-major. If this
  /// throws, the deleter is not called.
  static Tensor wrap(void* data, DType type, Shape shape, Strides strides = {},
                     Deleter deleter = {});

  DType dtype() const noexcept { return dtype_; }
  const Shape& shape() const noexcept { return shape_; }
  const Strides& strides() const noexcept { return strides_; }
  int rank() const noexcept { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  int64_t size() const noexcept;
  /// The bytes that the elements take when stored without gaps.
  size_t byte_size() const noexcept;
  /// Whether the elements are row-major without gaps, and start on a whole byte.
  bool is_contiguous() const noexcept;

  /// The first element, or the byte that holds it.
  void* raw_data() const noexcept {
    if (watch_ != nullptr) note_read();
    return data_.get();
  }
  /// The first element; throws unless `T` matches the element type.
  template <typename T>
  T* data() const {
    expect_dtype(dtype_of<T>());
    return static_cast<T*>(raw_data());
  }

  /// The value of a tensor's only element; dequantized, if the tensor is quantized.
  double item() const;

  /// This tensor if it is row-major without gaps, otherwise such a copy.
  Tensor contiguous() const;
  /// A row-major copy that shares nothing with this tensor.
  Tensor clone() const;
  /// Overwrites the stored elements with those of a tensor of the same type, shape and parameters.
  void copy_from(const Tensor& source) const;

  /// A view of one index along `axis`, without that axis.
  Tensor select(int axis, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  /// A view of `start:stop:step` along `axis`. Bounds beyond the axis are clamped, as in Python.
  Tensor slice(int axis, int64_t start, int64_t stop, int64_t step = 1) const;
  /// A view whose axis `i` is this tensor's axis `order[i]`.
  Tensor permute(const std::vector<int>& order) const;
  /// The same elements in row-major order under another shape; a view if this one is contiguous.
  /// One dimension may be -1, for whatever size is left.
  Tensor reshape(Shape shape) const;

  bool is_quantized() const noexcept { return params_ != nullptr; }
  /// Throws unless the tensor is quantized.
  const QuantParams& quant_params() const;
  /// A view of these integers as a quantized tensor.
  Tensor with_quant_params(QuantParams params) const;
  /// A view of the stored integers, without parameters.
  Tensor int_repr() const;

  // A model's input or output may also be a sequence of tensors, or an optional that holds nothing.
  // Both have an element type, the shape {0} and no elements of their own.

  /// An immutable list of tensors of `type`, whose elements it shares. Their shapes may differ.
  static Tensor sequence(DType type, std::vector<Tensor> items);
  /// An empty optional. One that holds a tensor or a sequence is just that value.
  static Tensor none(DType type);
  bool is_sequence() const noexcept { return items_ != nullptr; }
  bool is_none() const noexcept { return is_none_; }
  /// Empty unless this is a sequence.
  std::span<const Tensor> items() const noexcept;
  /// This sequence with one more item. Growing a sequence so takes constant time on average.
  Tensor appended(Tensor item) const;

 private:
  friend struct TensorAccess;
  struct Items;

  [[gnu::cold]] void note_read() const noexcept;
  void expect_dtype(DType type) const;
  /// Moves the first element by `distance` elements.
  void advance(int64_t distance);
  /// `copy_from` without its checks, for a source that does not overlap this tensor.
  void write_elements(const Tensor& from) const;

  std::shared_ptr<void> data_;
  TensorWatch* watch_ = nullptr;  ///< Of weights that go through a cache. `data_` keeps it alive.
  DType dtype_ = DType::f32;
  uint8_t place_in_byte_ = 0;  ///< How many packed elements precede the first in its byte.
  bool is_none_ = false;
  Shape shape_ = {0};
  Strides strides_ = {1};
  std::shared_ptr<const QuantParams> params_;
  std::shared_ptr<Items> items_;
  size_t item_count_ = 0;
};

}  // namespace lowbit
