// A model's external data: what it names, found in linear time without loading it, and the rule for
// where that may lie.
#include "import/onnx/external_data.h"

#include "base/error.h"
#include "module.h"

namespace lowbit::python {
namespace {

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::dict external_ranges(const nb::bytes& path) {
  const std::string name = to_string(path);
  const onnx::ExternalRanges found =
      without_gil([&] { return with_context(name, [&] { return onnx::external_ranges(name); }); });
  nb::dict result;
  for (const auto& [location, ranges] : found) {
    nb::list list;
    for (const auto& [offset, size] : ranges) list.append(nb::make_tuple(offset, size));
    result[to_bytes(location)] = list;
  }
  return result;
}

void check_location(const nb::bytes& location) { onnx::check_location(to_string(location)); }

nb::bytes find_external_data(const nb::bytes& model, const nb::bytes& location) {
  return to_bytes(onnx::find_external_data(to_string(model), to_string(location)).native());
}

}  // namespace

void bind_external_data(nb::module_& module) {
  module.def("external_ranges", external_ranges, nb::arg("path"));
  module.def("check_location", check_location, nb::arg("location"));
  module.def("find_external_data", find_external_data, nb::arg("model"), nb::arg("location"));
}

}  // namespace lowbit::python
