// From a TFLite model to a graph.
#include <algorithm>

#include "graph/shape_limits.h"
#include "import/formats.h"
#include "import/tflite/metadata.h"
#include "import/tflite/scope.h"

namespace lowbit::tflite {
namespace {

// The main entry point is the first subgraph, whether or not a signature names it.
SignatureInfo chosen_signature(const std::vector<SignatureInfo>& signatures, std::string_view key) {
  std::string keys;
  for (const SignatureInfo& signature : signatures) {
    if (key.empty() ? signature.subgraph == 0 : signature.key == key) return signature;
    keys += text(keys.empty() ? "\"" : ", \"", signature.key, "\"");
  }
  require(key.empty(), "the model has no signature \"", key, "\"; it has ",
          keys.empty() ? "none" : keys);
  return {};
}

// A tensor takes its name from the signature, if that has one. Files need not keep names apart.
std::vector<ValueInfo> declared_values(const Subgraph& subgraph, const Ints& tensors,
                                       std::multimap<int64_t, std::string> names,
                                       const char* role) {
  std::vector<ValueInfo> values;
  std::set<std::string> taken;
  for (const int64_t index : tensors) {
    const TensorInfo& info = subgraph.tensor(index);
    const auto given = names.find(index);
    std::string name = given == names.end() ? info.name : names.extract(given).mapped();
    if (name.empty()) name = text(role, "_", values.size());
    while (!taken.insert(name).second) name += text("_", values.size());
    if (info.kind != Kind::numbers) {
      fail(ErrorCode::unsupported, role, " \"", name, "\" does not hold real numbers");
    }
    std::vector<Dimension> shape;
    for (const int64_t size : info.declared_shape()) shape.push_back({size});
    values.push_back({std::move(name), info.type, std::move(shape), info.encoding()});
  }
  return values;
}

template <typename From>
graph::Model import_file(From from, const ReadOptions& options) {
  Source source(from);
  File file(source);
  const std::vector<SignatureInfo> signatures = file.signatures();
  const SignatureInfo entry = chosen_signature(signatures, options.signature);
  graph::Model model;
  Context context = {file, {model.graph, survey(file, entry.subgraph)}};
  Scope scope(context, model.graph, entry.subgraph);
  const Subgraph& subgraph = scope.subgraph();
  require(!subgraph.outputs.empty(), "the graph has no outputs");
  for (const Ints* tensors : {&subgraph.inputs, &subgraph.outputs}) {
    for (const int64_t index : *tensors) source.spend(subgraph.tensor(index).name.size());
  }
  model.inputs = declared_values(subgraph, subgraph.inputs, entry.inputs, "input");
  model.outputs = declared_values(subgraph, subgraph.outputs, entry.outputs, "output");
  model.metadata = read_metadata(file, signatures);
  model.metadata.graph_name = entry.key.empty() ? subgraph.name : entry.key;

  std::vector<Slot> inputs;
  for (const int64_t index : subgraph.inputs) {
    const TensorInfo& info = subgraph.tensor(index);
    graph::check_limits(info.declared_shape());
    inputs.push_back({model.graph.add_input({info.type, info.declared_shape()})});
  }
  for (const Slot& output : scope.expand(inputs)) {
    require(output.stored != nullptr, "an output is a resource");
    model.graph.add_output(output.stored);
  }
  context.variables.finish(model);
  source.check_unchanged();
  return model;
}

// A FlatBuffer's identifier follows the offset of its root.
Likeness likeness(std::span<const std::byte> start) {
  const std::string_view letters(reinterpret_cast<const char*>(start.data()), start.size());
  return letters.size() >= 8 && letters.substr(4, 4) == "TFL3" ? Likeness::certain : Likeness::none;
}

}  // namespace

extern constexpr Format kFormat = {
    .likeness = likeness,
    .from_file = import_file<const std::filesystem::path&>,
    .from_bytes = import_file<std::span<const std::byte>>,
};

}  // namespace lowbit::tflite
