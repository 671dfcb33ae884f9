// Between Python's arrays and Tensor. Every function here needs the GIL.
#pragma once

#include <optional>
#include <string_view>

#include "lowbit/tensor.h"
#include "module.h"

namespace lowbit::python {

/// A view that keeps `array` alive: a NumPy array, any DLPack or buffer exporter on the CPU, or
/// whatever `numpy.asarray` takes. Only byte-swapped or unaligned data is copied, and elements of 4
/// and 2 bits, which get packed. The array may be read-only, so write through the view only if
/// `is_writable_array`. Errors call the array `what`.
Tensor tensor_from_array(nb::handle array, std::string_view what);

/// A quicker view of a NumPy array than `tensor_from_array`, for use only while this lives.
class BorrowedArray {
 public:
  BorrowedArray() = default;
  BorrowedArray(const BorrowedArray&) = delete;
  BorrowedArray& operator=(const BorrowedArray&) = delete;
  ~BorrowedArray() { PyBuffer_Release(&buffer_); }

  /// Absent unless `array` is a contiguous, aligned `numpy.ndarray` of a type that NumPy has.
  std::optional<Tensor> borrow(nb::handle array);

 private:
  Py_buffer buffer_ = {};
};

/// Whether `tensor_from_array` gives a view that may be written to, rather than a read-only one or
/// a copy.
bool is_writable_array(nb::handle array);

/// A NumPy array that shares the tensor's memory and keeps it alive. Packed elements are
/// copied; they, bf16 and 8-bit floats need ml_dtypes.
nb::object to_numpy(const Tensor& tensor);

/// A tensor's memory under another type and shape. Empty strides mean row-major.
Tensor reinterpreted(const Tensor& tensor, DType type, Shape shape, Strides strides = {});

/// Packed integers copied to a byte each; any other tensor as it is.
Tensor unpacked(const Tensor& tensor);

/// The type that `numpy.dtype(dtype)` names. Errors call it `what`.
DType dtype_from_numpy(nb::handle dtype, std::string_view what);

/// NumPy's name for the type, such as "float32". That of ml_dtypes where NumPy has none.
const char* numpy_name(DType type);

}  // namespace lowbit::python
