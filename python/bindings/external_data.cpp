// Which external data files a model names, found in linear time without loading it.
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/mapped_file.h"
#include "module.h"
#include "onnx/metadata.h"

namespace lowbit::python {
namespace {

constexpr int kDeepest = 200;           // Messages, of which a subgraph is three.
constexpr size_t kMostFiles = 100'000;  // More than Linux lets the loader map by default.

enum Message : uint8_t { kModel, kGraph, kFunction, kNode, kAttribute, kTensor };

// The fields of onnx.proto that can lead to a tensor: from which message, by which number, to what.
constexpr std::tuple<Message, uint32_t, Message> kRoutes[] = {
    {kModel, 7, kGraph},    {kModel, 25, kFunction},  {kGraph, 1, kNode},
    {kGraph, 5, kTensor},   {kFunction, 7, kNode},    {kFunction, 11, kAttribute},
    {kNode, 5, kAttribute}, {kAttribute, 5, kTensor}, {kAttribute, 6, kGraph}};

void scan(onnx::Bytes message, Message kind, int depth, std::set<std::string>& found) {
  enum { kExternalData = 13, kDataLocation = 14 };
  require(depth <= kDeepest, "the messages are nested too deeply");
  std::string_view location;
  bool is_external = false;
  onnx::for_each_field(message, [&](const onnx::Field& field) {
    for (const auto& [from, number, to] : kRoutes) {
      if (from == kind && number == field.number) scan(field.payload, to, depth + 1, found);
    }
    if (kind == kTensor && field.number == kDataLocation) is_external = field.bits == 1;
    if (kind != kTensor || field.number != kExternalData) return;
    const auto [key, value] = onnx::parse_entry(field.payload);
    if (key == "location") location = value;
  });
  if (is_external) found.emplace(location);
  if (found.size() <= kMostFiles) return;
  fail(ErrorCode::limit_exceeded, "the model names more than ", kMostFiles, " external data files");
}

nb::list external_locations(const nb::bytes& path) {
  const std::string name(path.c_str(), path.size());
  std::set<std::string> found;
  try {
    const ReleasedGil released;
    with_context(name, [&] { scan(MappedFile(name).bytes(), kModel, 0, found); });
  } catch (const Error& error) {
    // Damage only ends the scan: refusing such a model is the loader's job.
    if (error.code() == ErrorCode::io || error.code() == ErrorCode::limit_exceeded) throw;
  }
  nb::list locations;
  for (const std::string& each : found) locations.append(nb::bytes(each.data(), each.size()));
  return locations;
}

}  // namespace

void bind_external_data(nb::module_& module) {
  module.def("external_locations", external_locations, nb::arg("path"));
}

}  // namespace lowbit::python
