// The core of QuantParams, QuantizedTensor and the conversions. A `_core.Tensor` is always
// quantized; other tensors are NumPy arrays.
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "arrays.h"
#include "base/error.h"
#include "lowbit/quantize.h"
#include "operands.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;

template <typename T>
std::vector<T> to_vector(nb::handle array) {
  const Tensor values = tensor_from_array(array, "the parameters").contiguous();
  return {values.data<T>(), values.data<T>() + values.size()};
}

template <typename T>
nb::object to_array(std::span<const T> values) {
  const Tensor copy = Tensor::empty(dtype_of<T>(), {std::ssize(values)});
  std::copy(values.begin(), values.end(), copy.data<T>());
  return to_numpy(copy);
}

DType to_type(nb::handle dtype) { return dtype_from_numpy(dtype, "dtype"); }

Tensor wrap_packed(nb::handle data, nb::handle dtype, const Shape& shape,
                   const QuantParams& params) {
  const Tensor bytes = tensor_from_array(data, "the packed data");
  const DType type = to_type(dtype);
  require(is_sub_byte(type), "packed data is of 4 or 2 bits, not ", numpy_name(type));
  const size_t needed = storage_size(type, element_count(shape));
  require(is_8_bit(bytes.dtype()) && bytes.byte_size() == needed, "the shape ", shape,
          " packs into ", needed, " bytes, but the data is ", numpy_name(bytes.dtype()), " ",
          bytes.shape());
  require(bytes.is_contiguous(), "the packed data must be contiguous");
  return reinterpreted(bytes, type, shape).with_quant_params(params);
}

nb::object packed(const Tensor& tensor) {
  require(is_sub_byte(tensor.dtype()), "only integers of 4 and 2 bits are packed, not ",
          numpy_name(tensor.dtype()));
  const Shape bytes = {static_cast<int64_t>(tensor.byte_size())};
  return to_numpy(reinterpreted(tensor.contiguous(), DType::u8, bytes));
}

nb::object int_repr(const Tensor& tensor) { return to_numpy(unpacked(tensor.int_repr())); }

void bind_params(nb::module_& module) {
  nb::class_<QuantParams>(module, "QuantParams")
      .def_static("per_tensor", QuantParams::per_tensor)
      .def_static("per_channel",
                  [](nb::handle scales, nb::handle zero_points, int axis) {
                    return QuantParams::per_channel(to_vector<double>(scales),
                                                    to_vector<int64_t>(zero_points), axis);
                  })
      .def_static("per_block",
                  [](nb::handle scales, nb::handle zero_points, int axis, int64_t block_size) {
                    return QuantParams::per_block(to_vector<double>(scales),
                                                  to_vector<int64_t>(zero_points), axis,
                                                  block_size);
                  })
      .def_static("from_range",
                  [](double min, double max, nb::handle dtype, bool symmetric) {
                    return QuantParams::from_range(min, max, to_type(dtype), symmetric);
                  })
      .def("granularity",
           [](const QuantParams& self) { return static_cast<int>(self.granularity()); })
      .def("scale", &QuantParams::scale)
      .def("zero_point", &QuantParams::zero_point)
      .def("scales", [](const QuantParams& self) { return to_array(self.scales()); })
      .def("zero_points", [](const QuantParams& self) { return to_array(self.zero_points()); })
      .def("axis", &QuantParams::axis)
      .def("block_size", &QuantParams::block_size)
      .def("equals",
           [](const QuantParams& self, const QuantParams& other) { return self == other; });
}

void bind_tensor(nb::module_& module) {
  using Released = nb::call_guard<ReleasedGil>;
  nb::class_<Tensor>(module, "Tensor")
      .def_static("wrap",
                  [](nb::handle integers, const QuantParams& params) {
                    return tensor_from_array(integers, "the integers").with_quant_params(params);
                  })
      .def_static("wrap_packed", wrap_packed)
      .def_static("empty",
                  [](nb::handle dtype, const Shape& shape, const QuantParams& params) {
                    return Tensor::empty(to_type(dtype), shape).with_quant_params(params);
                  })
      .def("dtype", [](const Tensor& self) { return numpy_name(self.dtype()); })
      .def("shape", &Tensor::shape)
      .def("params", &Tensor::quant_params, nb::rv_policy::reference_internal)
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("int_repr", int_repr)
      .def("packed", packed)
      .def("item", &Tensor::item)
      .def("clone", &Tensor::clone, Released())
      .def("select", &Tensor::select)
      .def("slice", &Tensor::slice)
      .def("permute", &Tensor::permute)
      .def("reshape", &Tensor::reshape, Released());
}

template <Tensor (*Convert)(const Tensor&, DType, const QuantParams&, Executor&)>
Tensor to_quantized(nb::handle x, nb::handle dtype, const QuantParams& params, ThreadPool* pool) {
  const Tensor input = to_input(x);
  const DType type = to_type(dtype);
  return without_gil([&] { return Convert(input, type, params, executor_of(pool)); });
}

nb::object to_real(const Tensor& input, nb::handle dtype, ThreadPool* pool) {
  const DType type = to_type(dtype);
  return to_numpy(without_gil([&] { return dequantize(input, type, executor_of(pool)); }));
}

template <void (*Convert)(const Tensor&, const Tensor&, Executor&)>
void convert_into(nb::handle x, nb::handle out, ThreadPool* pool) {
  const Tensor input = to_input(x);
  const Tensor output = to_output(out);
  without_gil([&] { Convert(input, output, executor_of(pool)); });
}

void bind_conversions(nb::module_& module) {
  const auto pool = "pool"_a.none();
  module.def("quantize", to_quantized<quantize>, "x"_a.none(), "dtype"_a, "params"_a, pool);
  module.def("dequantize", to_real, "x"_a, "dtype"_a, pool);
  module.def("requantize", to_quantized<requantize>, "x"_a, "dtype"_a, "params"_a, pool);
  module.def("quantize_into", convert_into<quantize_into>, "x"_a.none(), "out"_a, pool);
  module.def("dequantize_into", convert_into<dequantize_into>, "x"_a, "out"_a, pool);
  module.def("requantize_into", convert_into<requantize_into>, "x"_a, "out"_a, pool);
  module.def("quantize_value", [](double value, const nb::tuple& encoding) {
    return quantize_value(static_cast<float>(value), to_encoding(encoding, "the encoding"));
  });
  module.def("dequantize_value", [](int32_t value, const nb::tuple& encoding) {
    return dequantize_value(value, to_encoding(encoding, "the encoding"));
  });
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<ThreadPool>(module, "ThreadPool",
                         "Threads for operators to run on. The thread that calls one works too.")
      .def(nb::init<int>(), "threads"_a = 0,
           "`threads` counts the caller; 0 means one for each usable physical core.")
      .def_prop_ro("threads", &ThreadPool::threads);
  module.def("is_writable", is_writable_array, "array"_a.none());
  bind_params(module);
  bind_tensor(module);
  bind_conversions(module);
}

}  // namespace lowbit::python
