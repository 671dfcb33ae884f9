// The arguments and results that tensor functions and operators share. All need the GIL.
#pragma once

#include <optional>
#include <string_view>

#include "lowbit/executor.h"
#include "lowbit/tensor.h"
#include "module.h"

namespace lowbit::python {

/// A `_core.Tensor`, or a view of an array.
Tensor to_input(nb::handle operand, std::string_view what = "the input");
/// Absent for None.
std::optional<Tensor> to_optional_input(nb::handle operand, std::string_view what);
/// A view like that of `to_input`, but it throws unless writing to the view changes the array.
Tensor to_output(nb::handle operand, std::string_view what = "the output");
/// A `_core.Tensor` if it is quantized, otherwise a NumPy array.
nb::object to_result(Tensor tensor);

/// From a tuple of type, scale and zero point.
Encoding to_encoding(const nb::tuple& encoding, std::string_view what);

inline Executor& executor_of(ThreadPool* pool) {
  return pool != nullptr ? *pool : calling_thread();
}

}  // namespace lowbit::python
