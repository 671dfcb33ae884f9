#include "arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "lowbit/quantize.h"
#include "ops/elementwise/cast.h"
#include "tensor/packed.h"

namespace lowbit::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::device::cpu>;
using WritableArray = nb::ndarray<nb::device::cpu>;
using Code = nb::dlpack::dtype_code;

struct TypeEntry {
  DType type;
  Code code;
  const char* name;
};

constexpr auto kTypes = std::to_array<TypeEntry>({
    {DType::f32, Code::Float, "float32"},
    {DType::f16, Code::Float, "float16"},
    {DType::f64, Code::Float, "float64"},
    {DType::u8, Code::UInt, "uint8"},
    {DType::s8, Code::Int, "int8"},
    {DType::u16, Code::UInt, "uint16"},
    {DType::s16, Code::Int, "int16"},
    {DType::u32, Code::UInt, "uint32"},
    {DType::s32, Code::Int, "int32"},
    {DType::u64, Code::UInt, "uint64"},
    {DType::s64, Code::Int, "int64"},
    {DType::u4, Code::UInt, "uint4"},
    {DType::s4, Code::Int, "int4"},
    {DType::boolean, Code::Bool, "bool"},
    {DType::bf16, Code::Bfloat, "bfloat16"},
    {DType::u2, Code::UInt, "uint2"},
    {DType::s2, Code::Int, "int2"},
    {DType::f8e4m3fn, Code::Float, "float8_e4m3fn"},
    {DType::f8e4m3fnuz, Code::Float, "float8_e4m3fnuz"},
    {DType::f8e5m2, Code::Float, "float8_e5m2"},
    {DType::f8e5m2fnuz, Code::Float, "float8_e5m2fnuz"},
    {DType::f8e8m0, Code::Float, "float8_e8m0fnu"},
    {DType::f4e2m1, Code::Float, "float4_e2m1fn"},
});

const TypeEntry& entry_of(DType type) {
  return *std::find_if(kTypes.begin(), kTypes.end(),
                       [&](const TypeEntry& entry) { return entry.type == type; });
}

nb::dlpack::dtype dlpack_type(const TypeEntry& entry) {
  return {static_cast<uint8_t>(entry.code), static_cast<uint8_t>(bit_width(entry.type)), 1};
}

/// Whether the object's memory can be used in place, as `array`.
template <typename AnyArray>
bool try_import(nb::handle object, AnyArray& array) {
  nb::object source = nb::borrow(object);
  // A buffer may leave out its strides, as those of ctypes do, but nanobind reads them regardless.
  if (PyObject_CheckBuffer(object.ptr()) != 0 && !nb::hasattr(object, "__dlpack__")) {
    source = nb::steal(PyMemoryView_FromObject(object.ptr()));
    if (!source.is_valid()) PyErr_Clear();
  }
  return source.is_valid() && !source.is_none() && nb::try_cast(source, array, /*convert=*/false) &&
         array.itemsize() > 0 && reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
}

std::optional<Tensor> try_view(nb::handle object) {
  Array array;
  if (!try_import(object, array)) return std::nullopt;
  for (const TypeEntry& entry : kTypes) {
    if (is_sub_byte(entry.type) || is_minifloat(entry.type)) continue;
    if (dlpack_type(entry) != array.dtype()) continue;
    // The deleter only holds the array, whose release takes the GIL by itself.
    return Tensor::wrap(const_cast<void*>(array.data()), entry.type,
                        Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                        Strides(array.stride_ptr(), array.stride_ptr() + array.ndim()),
                        [array](void*) {});
  }
  return std::nullopt;
}

/// Calls a NumPy function, and reports its refusal as a mistake in `what`.
nb::object call_numpy(const char* function, nb::handle argument, std::string_view what) {
  try {
    return nb::module_::import_("numpy").attr(function)(argument);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
    fail(ErrorCode::invalid_argument, what, ": ", nb::str(error.value()).c_str());
  }
}

// NumPy itself has no such types, and its buffers cannot describe those that ml_dtypes adds.
bool needs_ml_dtypes(DType type) {
  return type == DType::bf16 || is_sub_byte(type) || is_minifloat(type);
}

nb::object ml_dtype(DType type) {
  try {
    return nb::module_::import_("ml_dtypes").attr(numpy_name(type));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError) && !error.matches(PyExc_AttributeError)) throw;
    fail(ErrorCode::unsupported, "an array of ", numpy_name(type),
         " needs the package ml_dtypes, version 0.5 or later");
  }
}

/// The unsigned type with the bits of a float that only ml_dtypes has; absent for any other type.
std::optional<DType> bits_type(DType type) {
  if (!needs_ml_dtypes(type) || is_sub_byte(type)) return std::nullopt;
  return type == DType::bf16 ? DType::u16 : DType::u8;
}

/// An unsigned view of an array of such floats; empty for anything else.
std::optional<nb::object> bits_of(nb::handle array) {
  const nb::object name = nb::getattr(nb::getattr(array, "dtype", nb::none()), "name", nb::none());
  for (const TypeEntry& entry : kTypes) {
    const std::optional<DType> bits = bits_type(entry.type);
    if (bits && name.equal(nb::str(entry.name)) && nb::hasattr(array, "view")) {
      return array.attr("view")(numpy_name(*bits));
    }
  }
  return std::nullopt;
}

/// The same numbers in another type, which holds them.
Tensor repacked(const Tensor& numbers, DType type) {
  if (is_minifloat(type) || is_minifloat(numbers.dtype())) {
    Tensor result = Tensor::empty(type, numbers.shape());
    ops::cast_elements(numbers, type, result.raw_data());
    return result;
  }
  const QuantParams identity = QuantParams::per_tensor(1, 0);
  return without_gil([&] {
    return requantize(numbers.with_quant_params(identity), type, identity).int_repr().contiguous();
  });
}

// Given a shape that NumPy refuses, nanobind makes an array of objects, or aborts.
void check_fits_numpy(const Tensor& tensor) {
  constexpr int kMostAxes = 32;
  if (tensor.rank() > kMostAxes) {
    fail(ErrorCode::limit_exceeded, "the result has ", tensor.rank(),
         " axes, but an array may have at most ", kMostAxes);
  }
  auto bytes = static_cast<int64_t>(element_size(tensor.dtype()));
  for (const int64_t size : tensor.shape()) bytes = checked_mul(bytes, std::max<int64_t>(size, 1));
}

// The type that a buffer's format names, if it is one letter of Python's struct module.
std::optional<DType> type_of_format(std::string_view format, size_t bytes) {
  constexpr std::pair<std::string_view, Code> kLetters[] = {
      {"fde", Code::Float}, {"bhilq", Code::Int}, {"BHILQ", Code::UInt}, {"?", Code::Bool}};
  for (const auto& [letters, code] : kLetters) {
    if (format.size() != 1 || letters.find(format[0]) == std::string_view::npos) continue;
    for (const TypeEntry& entry : kTypes) {
      if (entry.code == code && bit_width(entry.type) == 8 * bytes) return entry.type;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Tensor> BorrowedArray::borrow(nb::handle array) {
  if (!array.is_valid() || std::string_view(Py_TYPE(array.ptr())->tp_name) != "numpy.ndarray") {
    return std::nullopt;
  }
  if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const auto bytes = static_cast<size_t>(buffer_.itemsize);
  const std::optional<DType> type = type_of_format(buffer_.format, bytes);
  if (!type || reinterpret_cast<uintptr_t>(buffer_.buf) % bytes != 0) return std::nullopt;
  return Tensor::wrap(buffer_.buf, *type, Shape(buffer_.shape, buffer_.shape + buffer_.ndim));
}

Tensor reinterpreted(const Tensor& tensor, DType type, Shape shape, Strides strides) {
  return Tensor::wrap(tensor.raw_data(), type, std::move(shape), std::move(strides),
                      [tensor](void*) {});
}

Tensor unpacked(const Tensor& tensor) {
  return is_sub_byte(tensor.dtype()) ? repacked(tensor, unpacked_type(tensor.dtype())) : tensor;
}

Tensor tensor_from_array(nb::handle array, std::string_view what) {
  if (std::optional<Tensor> view = try_view(array)) return *std::move(view);
  const nb::object converted = call_numpy("asarray", array, what);
  const DType type = dtype_from_numpy(converted.attr("dtype"), what);
  if (const std::optional<nb::object> view = bits_of(converted)) {
    const Tensor bits = tensor_from_array(*view, what);
    return reinterpreted(bits, type, bits.shape(), bits.strides());
  }
  const DType plain = is_minifloat(type) ? DType::f32 : unpacked_type(type);
  std::optional<Tensor> copy = try_view(converted.attr("astype")(numpy_name(plain)));
  if (!copy) fail(ErrorCode::invalid_argument, what, " cannot be read as an array");
  return is_sub_byte(type) ? repacked(*copy, type) : *std::move(copy);
}

bool is_writable_array(nb::handle array) {
  if (WritableArray view; try_import(array, view)) return true;
  // Last, because NumPy takes microseconds to spell a type's name.
  const std::optional<nb::object> bits = bits_of(array);
  return bits && is_writable_array(*bits);
}

nb::object to_numpy(const Tensor& tensor) {
  if (const std::optional<DType> type = bits_type(tensor.dtype())) {
    const Tensor bits = reinterpreted(tensor, *type, tensor.shape(), tensor.strides());
    return to_numpy(bits).attr("view")(ml_dtype(tensor.dtype()));
  }
  if (is_sub_byte(tensor.dtype())) {
    const bool is_real = is_minifloat(tensor.dtype());
    return to_numpy(is_real ? repacked(tensor, DType::f32) : unpacked(tensor))
        .attr("astype")(ml_dtype(tensor.dtype()));
  }
  check_fits_numpy(tensor);
  auto kept = std::make_unique<Tensor>(tensor);
  const nb::capsule owner(kept.get(),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const Tensor& held = *kept.release();
  const std::vector<size_t> shape(held.shape().begin(), held.shape().end());
  return nb::ndarray<nb::numpy>(held.raw_data(), shape.size(), shape.data(), owner,
                                held.strides().data(), dlpack_type(entry_of(held.dtype())))
      .cast();
}

DType dtype_from_numpy(nb::handle dtype, std::string_view what) {
  for (const TypeEntry& entry : kTypes) {
    const bool is_named = nb::isinstance<nb::str>(dtype) && dtype.equal(nb::str(entry.name));
    if (is_named && needs_ml_dtypes(entry.type)) return entry.type;
  }
  const nb::str name(call_numpy("dtype", dtype, what).attr("name"));
  for (const TypeEntry& entry : kTypes) {
    if (std::string_view(name.c_str()) == entry.name) return entry.type;
  }
  fail(ErrorCode::invalid_argument, what, " has type ", name.c_str(),
       ", but lowbit takes only booleans, integers and floats of up to 64 bits");
}

const char* numpy_name(DType type) { return entry_of(type).name; }

}  // namespace lowbit::python
