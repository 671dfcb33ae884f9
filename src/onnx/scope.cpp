#include "onnx/scope.h"

#include <list>

#include "base/memory_account.h"
#include "graph/control_flow.h"
#include "graph/folding.h"
#include "nodes/import.h"
#include "nodes/storage_types.h"
#include "onnx/node_order.h"
#include "onnx/payloads.h"
#include "tensor/dtype.h"

namespace lowbit::onnx {
namespace {

using graph::Value;

constexpr int64_t kOldestOpset = 7;

int64_t opset_of(const Context& context, std::string_view domain) {
  const auto opset = context.opsets.find(domain);
  if (opset == context.opsets.end()) {
    require(context.caller != nullptr, "the model imports no opset for the domain \"", domain,
            "\"");
    return opset_of(*context.caller, domain);
  }
  if (domain.empty() && opset->second < kOldestOpset) {
    fail(ErrorCode::unsupported, "the model uses opset ", opset->second,
         "; the oldest supported is ", kOldestOpset);
  }
  return opset->second;
}

// Absent if it refers to an attribute that the function's caller left out.
std::optional<Bytes> resolved(const AttributeProto& attribute, const Context& context) {
  if (attribute.reference.empty()) return attribute.message;
  require(context.caller != nullptr, "the attribute \"", attribute.name,
          "\" refers to a function's, but is in no function");
  const auto found = context.attributes.find(attribute.reference);
  return found == context.attributes.end() ? std::nullopt : std::optional(found->second);
}

graph::DeclaredShapes declared_shapes(const std::vector<ValueInfoProto>& values) {
  graph::DeclaredShapes shapes;
  for (const ValueInfoProto& value : values) shapes.push_back(parse_type(value.type).sizes());
  return shapes;
}

}  // namespace

class Scope::Nested final : public graph::Subgraph {
 public:
  Nested(Scope& outer, const SubgraphProto& proto)
      : outer_(outer), name_(proto.name), proto_(proto.graph) {}

  graph::DeclaredShapes declared_inputs() const override { return declared_shapes(proto_.inputs); }
  graph::DeclaredShapes declared_outputs() const override {
    return declared_shapes(proto_.outputs);
  }

  graph::Body to_body(const std::vector<graph::TensorType>& inputs) const override {
    return with_context(name_, [&] {
      check_edges(inputs.size());
      graph::Body body;
      Scope scope(outer_.context_, proto_, body.graph, &outer_);
      for (size_t i = 0; i < inputs.size(); ++i) {
        scope.define(proto_.inputs[i].name, body.graph.add_input(inputs[i]));
      }
      for (Value* output : scope.add_nodes()) body.graph.add_output(output);
      body.captures = scope.captures();
      return body;
    });
  }

  std::vector<Value*> expand() const override {
    return with_context(name_, [&] {
      check_edges(0);
      return Scope(outer_.context_, proto_, outer_.graph_, &outer_).add_nodes();
    });
  }

 private:
  void check_edges(size_t inputs) const {
    require(proto_.inputs.size() == inputs, "it has ", proto_.inputs.size(),
            " inputs, but must have ", inputs);
    require(!proto_.outputs.empty(), "it has no outputs");
  }

  Scope& outer_;
  std::string_view name_;
  const GraphProto& proto_;
};

Scope::Scope(const Context& context, const GraphProto& proto, graph::Graph& graph, Scope* outer)
    : context_(context),
      proto_(proto),
      graph_(graph),
      outer_(outer),
      read_(names_read(proto)),
      values_(proto.nodes.size()) {
  for (const Bytes tensor : proto.initializers) add_initializer(tensor);
}

void Scope::define(std::string_view name, Value* value) {
  require(values_.insert(name, value), "the name \"", name, "\" is defined twice");
}

Value* Scope::find(std::string_view name) {
  if (Value* const* found = values_.find(name)) return *found;
  require(outer_ != nullptr, "nothing defines the value \"", name, "\"");
  Value* value = outer_->find(name);
  if (value && &outer_->graph_ != &graph_) value = capture(*value);
  define(name, value);
  return value;
}

// Sizes are withheld: exporters guard with an If just those nodes that some sizes would not suit.
Value* Scope::capture(Value& outer) {
  if (fold_early(outer)) return graph_.add_constant(*outer.constant);
  captures_.push_back(&outer);
  return graph_.add_input(without_sizes(outer.type));
}

void Scope::add_initializer(Bytes tensor) {
  const std::string_view name = tensor_name(tensor);
  with_context(text("initializer \"", name, "\""), [&] {
    const bool is_read = read_.contains(name);
    define(name, is_read ? graph_.add_constant(read_tensor(tensor, context_.source)) : nullptr);
  });
}

std::vector<Value*> Scope::add_nodes() {
  for (const NodeProto* node : sorted_nodes(proto_.nodes)) {
    const graph::Origin origin = origin_of(*node);
    at_node(origin, [&] { add_node(*node, {context_.prefix + origin.name, origin.op}); });
  }
  std::vector<Value*> outputs;
  for (const ValueInfoProto& info : proto_.outputs) {
    with_context(text("output \"", info.name, "\""), [&] { outputs.push_back(output(info)); });
  }
  return outputs;
}

void Scope::add_node(const NodeProto& node, const graph::Origin& origin) {
  std::vector<Value*> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string_view name : node.inputs) {
    inputs.push_back(name.empty() ? nullptr : find(name));
  }
  const std::vector<Value*> outputs = context_.model.function_for(node)
                                          ? add_call(node, origin, inputs)
                                          : add_operator(node, origin, std::move(inputs));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) define(node.outputs[i], outputs[i]);
  }
}

std::vector<Value*> Scope::add_operator(const NodeProto& node, const graph::Origin& origin,
                                        std::vector<Value*> inputs) {
  std::vector<bool> wanted;
  wanted.reserve(node.outputs.size());
  for (const std::string_view name : node.outputs) wanted.push_back(read_.contains(name));
  const nodes::Widening widening(graph_, origin, inputs);
  nodes::Import import(graph_, origin, opset_of(context_, node.domain), std::move(inputs),
                       std::move(wanted));
  for (const AttributeProto& attribute : node.attributes) {
    if (const std::optional<Bytes> message = resolved(attribute, context_)) {
      graph::Attribute value = read_attribute(*message, context_.source);
      // Operators keep their lists, and each call of a function makes new copies of them.
      if (!std::holds_alternative<Tensor>(value)) charge_memory(message->size() * sizeof(int64_t));
      import.attributes.add(attribute.name, std::move(value));
    }
  }
  std::list<Nested> subgraphs;
  for (const SubgraphProto& subgraph : node.subgraphs) {
    import.attributes.add(subgraph.name, &subgraphs.emplace_back(*this, subgraph));
  }
  nodes::find_importer(node.domain, node.op)(import);
  return widening.narrow(import.finish());
}

std::vector<Value*> Scope::add_call(const NodeProto& node, const graph::Origin& origin,
                                    const std::vector<Value*>& inputs) {
  const FunctionProto& function = *context_.model.function_for(node);
  const GraphProto& body = function.body;
  require(inputs.size() <= body.inputs.size() && node.outputs.size() <= body.outputs.size(),
          "the function has only ", body.inputs.size(), " inputs and ", body.outputs.size(),
          " outputs");
  if (!node.subgraphs.empty()) {
    fail(ErrorCode::unsupported, "a graph as a function's attribute is not supported");
  }
  Context call{context_.model, context_.source, function.opsets, &context_, {}, origin.name + "/"};
  for (const AttributeProto& attribute : node.attributes) {
    require(function.attributes.contains(attribute.name), "the function has no attribute \"",
            attribute.name, "\"");
    if (const std::optional<Bytes> message = resolved(attribute, context_)) {
      call.attributes.emplace(attribute.name, *message);
    }
  }
  for (const auto& [name, fallback] : function.attributes) {
    if (fallback) call.attributes.emplace(name, *fallback);
  }
  Scope scope(call, body, graph_);
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    scope.define(body.inputs[i].name, i < inputs.size() ? inputs[i] : nullptr);
  }
  return scope.add_nodes();
}

Value* Scope::output(const ValueInfoProto& output) {
  Value* value = find(output.name);
  require(value != nullptr, "it is an input that is left out");
  const DType type = value->type.dtype;
  const DType declared = parse_type(output.type).dtype.value_or(type);
  require(declared == type, "it is declared as ", declared, ", but the graph computes ", type);
  return value;
}

}  // namespace lowbit::onnx
