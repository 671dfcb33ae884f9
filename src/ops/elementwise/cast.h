// Converting elements between types.
//
// Floats round to nearest. A float becomes an integer by truncation, with NaN as 0; it saturates to
// types of 32 bits or more, goes through s32 to those of 16 and 8, and is 0 in a packed type that
// cannot hold it, as in onnx.reference. Integers wrap around. Anything but zero is true.
#pragma once

#include <memory>
#include <vector>

#include "kernels/dispatch.h"
#include "ops/step.h"
#include "tensor/minifloat.h"

namespace lowbit::ops {

/// Converts runs of elements, which start at a whole byte and do not overlap.
class Converter {
 public:
  Converter(DType from, DType to, const kernels::Table& table = kernels::active(),
            MinifloatRounding rounding = {});

  DType from() const { return from_; }
  DType to() const { return to_; }
  bool is_vectorised() const { return kernel_ != nullptr; }
  void operator()(const void* source, void* destination, size_t count) const;

 private:
  DType from_;
  DType to_;
  MinifloatRounding rounding_;
  void (*kernel_)(const void*, void*, size_t) = nullptr;
};

std::unique_ptr<Prepared> prepare_cast(DType from, DType to,
                                       const kernels::Table& table = kernels::active(),
                                       MinifloatRounding rounding = {});

/// Writes a tensor's elements, row-major, as `to`.
void cast_elements(const Tensor& source, DType to, void* destination);

/// The tensor itself if it is of that type, otherwise a row-major copy.
Tensor cast_to(const Tensor& source, DType type);

template <typename T>
std::vector<T> elements_as(const Tensor& source) {
  std::vector<T> elements(static_cast<size_t>(source.size()));
  cast_elements(source, dtype_of<T>(), elements.data());
  return elements;
}

/// A new vector of these elements.
template <typename T>
Tensor vector_tensor(const std::vector<T>& elements) {
  return Tensor::wrap(const_cast<T*>(elements.data()), dtype_of<T>(), {std::ssize(elements)})
      .clone();
}

/// A new tensor with every element equal to `value`.
Tensor filled(DType type, const Shape& shape, double value);

}  // namespace lowbit::ops
