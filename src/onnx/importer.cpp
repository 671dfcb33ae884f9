#include "onnx/importer.h"

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "nodes/import.h"
#include "onnx/node_order.h"
#include "onnx/payloads.h"
#include "tensor/dtype.h"

namespace lowbit::onnx {
namespace {

using graph::Value;

constexpr int64_t kOldestOpset = 7;

void check_operators(const GraphProto& graph) {
  std::set<std::string> missing;
  for (const NodeProto& node : graph.nodes) {
    if (nodes::find_importer(node.domain, node.op) != nullptr) continue;
    missing.insert(text(node.domain, node.domain.empty() ? "" : ".", node.op));
  }
  if (missing.empty()) return;
  std::string list;
  for (const std::string& name : missing) list += text(list.empty() ? "" : ", ", name);
  fail(ErrorCode::unsupported, "unsupported operator", missing.size() > 1 ? "s: " : ": ", list);
}

graph::TensorType input_type(const DeclaredType& declared) {
  require(declared.dtype.has_value(), "it has no element type");
  graph::TensorType type{*declared.dtype};
  if (declared.shape) {
    type.shape.emplace();
    for (const Dimension& dimension : *declared.shape) type.shape->push_back(dimension.size);
  }
  return type;
}

class GraphImporter {
 public:
  GraphImporter(const ModelProto& proto, Source& source) : proto_(proto), source_(source) {}

  Model run() && {
    const GraphProto& graph = proto_.graph;
    require(!graph.outputs.empty(), "the graph has no outputs");
    for (const NodeProto& node : graph.nodes) read_.insert(node.inputs.begin(), node.inputs.end());
    for (const ValueInfoProto& output : graph.outputs) read_.insert(output.name);
    read_.erase("");

    for (const Bytes tensor : graph.initializers) add_initializer(tensor);
    for (const ValueInfoProto& input : graph.inputs) {
      with_context(text("input \"", input.name, "\""), [&] { add_input(input); });
    }
    for (const NodeProto* node : sorted_nodes(graph.nodes)) {
      const graph::Origin origin = origin_of(*node);
      at_node(origin, [&] { add_node(*node, origin); });
    }
    for (const ValueInfoProto& output : graph.outputs) {
      with_context(text("output \"", output.name, "\""), [&] { add_output(output); });
    }
    return std::move(model_);
  }

 private:
  // Null is for a value that nothing reads.
  void define(std::string_view name, Value* value) {
    require(values_.emplace(name, value).second, "the name \"", name, "\" is defined twice");
  }

  Value* find(std::string_view name) const {
    const auto found = values_.find(name);
    require(found != values_.end() && found->second, "nothing defines the value \"", name, "\"");
    return found->second;
  }

  void add_initializer(Bytes tensor) {
    const std::string_view name = tensor_name(tensor);
    with_context(text("initializer \"", name, "\""), [&] {
      const bool is_read = read_.contains(name);
      define(name, is_read ? model_.graph.add_constant(read_tensor(tensor, source_)) : nullptr);
    });
  }

  void add_input(const ValueInfoProto& input) {
    // Older exporters list every weight as an input as well.
    const auto known = values_.find(input.name);
    if (known != values_.end() && (!known->second || known->second->constant)) return;
    const DeclaredType declared = parse_type(input.type);
    define(input.name, model_.graph.add_input(input_type(declared)));
    model_.inputs.push_back({std::string(input.name), *declared.dtype, declared.shape});
  }

  int64_t opset_of(std::string_view domain) const {
    const auto opset = proto_.opsets.find(domain);
    require(opset != proto_.opsets.end(), "the model imports no opset for the domain \"", domain,
            "\"");
    if (domain.empty() && opset->second < kOldestOpset) {
      fail(ErrorCode::unsupported, "the model uses opset ", opset->second,
           "; the oldest supported is ", kOldestOpset);
    }
    return opset->second;
  }

  void add_node(const NodeProto& node, const graph::Origin& origin) {
    std::vector<Value*> inputs;
    for (const std::string_view name : node.inputs) {
      inputs.push_back(name.empty() ? nullptr : find(name));
    }
    std::vector<bool> wanted;
    for (const std::string_view name : node.outputs) wanted.push_back(read_.contains(name));
    nodes::Import import(model_.graph, origin, opset_of(node.domain), std::move(inputs),
                         std::move(wanted));
    for (const Bytes attribute : node.attributes) {
      read_attribute(attribute, source_, import.attributes);
    }
    nodes::find_importer(node.domain, node.op)(import);
    const std::vector<Value*> outputs = import.finish();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!node.outputs[i].empty()) define(node.outputs[i], outputs[i]);
    }
  }

  void add_output(const ValueInfoProto& output) {
    Value* value = find(output.name);
    const DType type = value->type.dtype;
    const DeclaredType declared = parse_type(output.type);
    require(declared.dtype.value_or(type) == type, "it is declared as ",
            declared.dtype.value_or(type), ", but the graph computes ", type);
    model_.graph.add_output(value);
    model_.outputs.push_back({std::string(output.name), type, declared.shape});
  }

  const ModelProto& proto_;
  Source& source_;
  Model model_;
  std::unordered_set<std::string_view> read_;
  std::unordered_map<std::string_view, Value*> values_;
};

}  // namespace

Model import_model(Source& source) {
  const ModelProto proto = parse_model(source.model().bytes);
  check_operators(proto.graph);
  return GraphImporter(proto, source).run();
}

}  // namespace lowbit::onnx
