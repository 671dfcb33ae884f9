// From an ONNX model to a graph.
#include "import/formats.h"
#include "import/onnx/metadata.h"
#include "import/onnx/scope.h"
#include "import/onnx/survey.h"

namespace lowbit::onnx {
namespace {

template <typename From>
graph::Model import_model(From from, const ReadOptions& options) {
  require(options.signature.empty(), "the signature \"", options.signature,
          "\" is asked for, but an ONNX model has none");
  Source source(from);
  const ModelProto proto = parse_model(source.model());
  const std::string missing_operators = survey(proto);
  require(!proto.graph.outputs.empty(), "the graph has no outputs");
  const Context context{proto, source, missing_operators, proto.opsets};
  graph::Model model;
  model.metadata = parse_metadata(source.model());
  Destination destination{model.graph};
  Scope scope(context, proto.graph, destination);
  for (const ValueInfoProto& input : proto.graph.inputs) {
    with_context(text("input \"", input.name, "\""), [&] {
      require(!input.name.empty(), "it has no name");
      const DeclaredType declared = parse_type(input.type);
      require(declared.dtype.has_value(), "it has no element type");
      scope.define(input.name, model.graph.add_input({*declared.dtype, declared.sizes()}));
      model.inputs.push_back({std::string(input.name), *declared.dtype, declared.shape});
    });
  }
  for (graph::Value* value : scope.add_nodes()) {
    const auto& [name, type] = proto.graph.outputs[model.outputs.size()];
    model.graph.add_output(value);
    model.outputs.push_back({std::string(name), value->type.dtype, parse_type(type).shape});
  }
  source.check_unchanged();
  return model;
}

}  // namespace

// A protobuf message has no magic number. The parser says what else the bytes look like.
extern constexpr Format kFormat = {
    .likeness = [](Bytes /*start*/) { return Likeness::possible; },
    .from_file = import_model<const std::filesystem::path&>,
    .from_bytes = import_model<Bytes>,
};

}  // namespace lowbit::onnx
