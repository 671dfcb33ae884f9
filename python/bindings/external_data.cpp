// A model's external data: what it names, found in linear time without loading it, and the rule for
// where that may lie.
#include "import/onnx/external_data.h"

#include <map>
#include <vector>

#include "base/error.h"
#include "import/onnx/model_file.h"
#include "import/onnx/payloads.h"
#include "module.h"

namespace lowbit::python {
namespace {

using onnx::MessageKind;

constexpr size_t kMostFiles = 100'000;

// By location, each tensor's offset and size.
using Ranges = std::map<std::string, std::vector<std::pair<uint64_t, uint64_t>>>;

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

void scan(onnx::Bytes message, MessageKind kind, int depth, Ranges& found) {
  require(depth <= onnx::kDeepestMessage, "the messages are nested too deeply");
  if (kind != MessageKind::tensor) {
    onnx::for_each_field(message, [&](const onnx::Field& field) {
      const auto inner = onnx::toward_tensor(kind, field.number);
      if (inner) scan(field.payload, *inner, depth + 1, found);
    });
  } else if (const auto range = onnx::external_range(message)) {
    found[std::string(range->location)].emplace_back(range->offset, range->size);
    if (found.size() > kMostFiles) {
      fail(ErrorCode::limit_exceeded, "the model names more than ", kMostFiles,
           " external data files");
    }
  }
}

nb::dict external_ranges(const nb::bytes& path) {
  const std::string name = to_string(path);
  Ranges found;
  try {
    const ReleasedGil released;
    with_context(name, [&] { scan(onnx::ModelFile(name).bytes(), MessageKind::model, 0, found); });
  } catch (const Error& error) {
    // Damage only ends the scan: refusing such a model is the loader's job.
    if (error.code() == ErrorCode::io || error.code() == ErrorCode::limit_exceeded) throw;
  }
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
