#include "operands.h"

#include <utility>

#include "arrays.h"
#include "base/error.h"

namespace lowbit::python {

Tensor to_input(nb::handle operand, std::string_view what) {
  if (nb::isinstance<Tensor>(operand)) return nb::cast<const Tensor&>(operand);
  return tensor_from_array(operand, what);
}

std::optional<Tensor> to_optional_input(nb::handle operand, std::string_view what) {
  if (operand.is_none()) return std::nullopt;
  return to_input(operand, what);
}

Tensor to_output(nb::handle operand, std::string_view what) {
  require(nb::isinstance<Tensor>(operand) || is_writable_array(operand), what,
          " must be a writable, aligned array in native byte order");
  return to_input(operand, what);
}

nb::object to_result(Tensor tensor) {
  return tensor.is_quantized() ? nb::cast(std::move(tensor)) : to_numpy(tensor);
}

Encoding to_encoding(const nb::tuple& encoding, std::string_view what) {
  Encoding result = {.type = dtype_from_numpy(encoding[0], what)};
  double scale = 0;
  require(nb::try_cast(encoding[1], scale), "the scale of ", what, " is ",
          nb::repr(encoding[1]).c_str(), ", but must be a number");
  result.scale = static_cast<float>(scale);
  require(nb::try_cast(encoding[2], result.zero_point), "the zero point of ", what, " is ",
          nb::repr(encoding[2]).c_str(), ", but must be an integer that its type holds");
  return result;
}

}  // namespace lowbit::python
