// From an ONNX model to a graph.
#include <algorithm>

#include "base/memory.h"
#include "import/formats.h"
#include "import/onnx/external_data.h"
#include "import/onnx/metadata.h"
#include "import/onnx/payloads.h"
#include "import/onnx/scope.h"
#include "import/onnx/survey.h"

namespace lowbit::onnx {
namespace {

using NameList = std::set<std::string>;

ValueInfo described(std::string_view name, const graph::TensorType& type,
                    const DeclaredType& declared) {
  return {.name = std::string(name),
          .type = type.dtype,
          .shape = declared.shape,
          .is_sequence = type.is_sequence,
          .is_optional = type.is_optional || declared.is_optional};
}

// Before IR version 4 every initializer had to be listed as an input, so that meant nothing.
std::vector<ValueInfo> overridable_initializers(const ModelProto& proto) {
  std::vector<ValueInfo> values;
  if (proto.ir_version < 4) return values;
  for (const auto& [name, type] : proto.graph.initialized_inputs) {
    try {
      const DeclaredType declared = parse_type(type);
      values.push_back(described(name, declared.tensor_type(), declared));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Nothing of that type can be fed, and the model may well run without.
    }
  }
  return values;
}

void make_inputs(GraphProto& proto, const NameList& names) {
  if (names.empty()) return;
  const auto is_fed = [&](std::string_view name) { return names.contains(std::string(name)); };
  for (const ValueInfoProto& input : proto.initialized_inputs) {
    if (is_fed(input.name)) proto.inputs.push_back(input);
  }
  std::erase_if(proto.initializers, [&](Bytes each) { return is_fed(tensor_name(each)); });
  std::erase_if(proto.sparse_initializers,
                [&](Bytes each) { return is_fed(sparse_tensor_name(each)); });
}

// `fed` names the initializers that become inputs.
graph::Model import_model(Source& source, const NameList& fed = {}) {
  ModelProto proto = parse_model(source.model());
  make_inputs(proto.graph, fed);
  const std::string missing_operators = survey(proto);
  require(!proto.graph.outputs.empty(), "the graph has no outputs");
  uint32_t random_nodes = 0;
  const Context context{proto, source, missing_operators, random_nodes, proto.opsets};
  graph::Model model;
  model.metadata = parse_metadata(source.model());
  model.overridable = overridable_initializers(proto);
  Destination destination{model.graph};
  Scope scope(context, proto.graph, destination);
  for (const ValueInfoProto& input : proto.graph.inputs) {
    with_context(text("input \"", input.name, "\""), [&] {
      require(!input.name.empty(), "it has no name");
      const DeclaredType declared = parse_type(input.type);
      graph::Value* value = model.graph.add_input(declared.tensor_type());
      scope.define(input.name, value);
      model.inputs.push_back(described(input.name, value->type, declared));
    });
  }
  for (graph::Value* value : scope.add_nodes()) {
    const auto& [name, type] = proto.graph.outputs[model.outputs.size()];
    model.graph.add_output(value);
    model.outputs.push_back(described(name, value->type, parse_type(type)));
  }
  source.check_unchanged();
  return model;
}

void check_no_signature(const ReadOptions& options) {
  require(options.signature.empty(), "the signature \"", options.signature,
          "\" is asked for, but an ONNX model has none");
}

// A model with overridable initializers keeps its file open, so that the file may be removed.
graph::Model import_file(const std::filesystem::path& path, const ReadOptions& options) {
  check_no_signature(options);
  const auto source = std::make_shared<Source>(path);
  graph::Model model = import_model(*source);
  if (model.overridable.empty()) return model;
  model.with_inputs = [source](const NameList& fed) {
    source->check_unchanged();
    return import_model(*source, fed);
  };
  return model;
}

graph::Model import_bytes(Bytes bytes, const ReadOptions& options) {
  check_no_signature(options);
  Source source(bytes);
  graph::Model model = import_model(source);
  if (model.overridable.empty()) return model;
  std::shared_ptr<const void> owner = options.bytes_owner;
  if (!owner) {
    const auto copy = std::make_shared<AlignedBuffer>(bytes.size());
    std::ranges::copy(bytes, copy->data());
    bytes = {copy->data(), bytes.size()};
    owner = copy;
  }
  model.with_inputs = [owner, bytes](const NameList& fed) {
    Source again(bytes);
    return import_model(again, fed);
  };
  return model;
}

std::vector<std::filesystem::path> data_files(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files;
  for (const auto& [location, ranges] : external_ranges(path)) {
    try {
      files.push_back(find_external_data(path, location));
    } catch (const Error&) {
      files.emplace_back();  // A model that never reads it still loads.
    }
  }
  return files;
}

}  // namespace

// A protobuf message has no magic number. The parser says what else the bytes look like.
extern constexpr Format kFormat = {
    .likeness = [](Bytes /*start*/) { return Likeness::possible; },
    .from_file = import_file,
    .from_bytes = import_bytes,
    .other_files = data_files,
};

}  // namespace lowbit::onnx
