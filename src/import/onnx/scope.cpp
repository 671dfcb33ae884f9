#include "import/onnx/scope.h"

#include <algorithm>
#include <array>
#include <list>

#include "base/memory_account.h"
#include "graph/folding.h"
#include "import/onnx/import.h"
#include "import/onnx/node_order.h"
#include "import/onnx/payloads.h"
#include "import/onnx/subgraph.h"

namespace lowbit::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

// Whether an operator is the same in every opset up to the oldest that lowbit otherwise reads.
bool dates_from_opset_1(std::string_view op) {
  return std::ranges::count(std::to_array<std::string_view>({"ArgMax",
                                                             "ArgMin",
                                                             "Constant",
                                                             "Conv",
                                                             "ConvTranspose",
                                                             "DepthToSpace",
                                                             "Flatten",
                                                             "Gather",
                                                             "GlobalAveragePool",
                                                             "GlobalMaxPool",
                                                             "Hardmax",
                                                             "Identity",
                                                             "If",
                                                             "LRN",
                                                             "LogSoftmax",
                                                             "Loop",
                                                             "LpNormalization",
                                                             "MatMul",
                                                             "MaxPool",
                                                             "MaxRoiPool",
                                                             "Not",
                                                             "RandomNormal",
                                                             "RandomNormalLike",
                                                             "RandomUniform",
                                                             "RandomUniformLike",
                                                             "ReduceL1",
                                                             "ReduceL2",
                                                             "ReduceLogSum",
                                                             "ReduceLogSumExp",
                                                             "ReduceMax",
                                                             "ReduceMean",
                                                             "ReduceMin",
                                                             "ReduceProd",
                                                             "ReduceSum",
                                                             "ReduceSumSquare",
                                                             "Shape",
                                                             "Size",
                                                             "Slice",
                                                             "Softmax",
                                                             "Softplus",
                                                             "Softsign",
                                                             "SpaceToDepth",
                                                             "Squeeze",
                                                             "TopK",
                                                             "Transpose",
                                                             "Unsqueeze"}),
                            op) > 0;
}

int64_t opset_of(const Context& context, std::string_view domain, std::string_view op) {
  const auto opset = context.opsets.find(domain);
  if (opset == context.opsets.end()) {
    require(context.caller != nullptr, "the model imports no opset for the domain \"", domain,
            "\"");
    return opset_of(*context.caller, domain, op);
  }
  check_opset(domain, op, opset->second);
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

nodes::Declarations declarations(const std::vector<ValueInfoProto>& values) {
  nodes::Declarations list;
  for (const ValueInfoProto& value : values) {
    const DeclaredType type = parse_type(value.type);
    list.push_back({type.dtype, type.sizes(), type.is_optional});
  }
  return list;
}

}  // namespace

void check_opset(std::string_view domain, std::string_view op, int64_t version) {
  const int64_t oldest = domain.empty() && !dates_from_opset_1(op) ? kOldestOpset : 1;
  const int64_t newest = domain.empty() ? kNewestOpset : 1;
  if (version < oldest || version > newest) {
    fail(ErrorCode::unsupported, "the model uses opset ", version,
         domain.empty() ? "" : text(" of ", domain), "; the ",
         version < oldest ? "oldest" : "newest", " supported is ",
         std::clamp(version, oldest, newest));
  }
}

class Scope::Nested final : public Subgraph {
 public:
  Nested(Scope& outer, const SubgraphProto& proto)
      : outer_(outer), name_(proto.name), proto_(proto.graph) {}

  nodes::Declarations declared_inputs() const override { return declarations(proto_.inputs); }
  nodes::Declarations declared_outputs() const override { return declarations(proto_.outputs); }

  graph::Body to_body(const std::vector<graph::TensorType>& inputs) const override {
    graph::Body body;
    Destination destination{body.graph};
    try {
      with_context(name_, [&] {
        check_edges(inputs.size());
        Scope scope(outer_.context_, proto_, destination, &outer_);
        for (size_t i = 0; i < inputs.size(); ++i) {
          scope.define(proto_.inputs[i].name, body.graph.add_input(inputs[i]));
        }
        for (Value* output : scope.add_nodes()) body.graph.add_output(output);
        body.captures = scope.captures();
      });
    } catch (const Error& error) {
      if (!destination.has_faulty_node) throw;
      return {.fault = error};
    }
    return body;
  }

  std::vector<Value*> expand() const override {
    return with_context(name_, [&] {
      check_edges(0);
      return Scope(outer_.context_, proto_, outer_.destination_, &outer_).add_nodes();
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

Scope::Scope(const Context& context, const GraphProto& proto, Destination& destination,
             Scope* outer)
    : context_(context),
      proto_(proto),
      destination_(destination),
      graph_(destination.graph),
      outer_(outer),
      read_(names_read(proto)),
      values_(proto.nodes.size()) {
  // Of several initializers with one name, the last counts, as in ONNX Runtime.
  std::for_each(proto.initializers.rbegin(), proto.initializers.rend(),
                [this](Bytes tensor) { add_initializer(tensor, false); });
  for (const Bytes tensor : proto.sparse_initializers) add_initializer(tensor, true);
}

void Scope::define(std::string_view name, Value* value) {
  require(values_.insert(name, value), "the name \"", name, "\" is defined twice");
}

Value* Scope::find(std::string_view name) {
  if (Value* const* found = values_.find(name)) return *found;
  require(outer_ != nullptr, "nothing defines the value \"", name, "\"");
  Value* value = outer_->find(name);
  if (value && &outer_->graph_ != &graph_) value = capture(*value, name);
  define(name, value);
  return value;
}

Value* Scope::capture(Value& outer, std::string_view name) {
  if (Value* unrounded = outer_->destination_.halves.unrounded(&outer)) {
    return destination_.halves.narrow({std::string(name), "Cast"}, capture(*unrounded, name),
                                      outer.type.dtype);
  }
  if (fold_early(outer)) return graph_.add_constant(*outer.constant);
  captures_.push_back(&outer);
  return graph_.add_input(outer.type);
}

void Scope::add_initializer(Bytes tensor, bool is_sparse) {
  const std::string_view name = is_sparse ? sparse_tensor_name(tensor) : tensor_name(tensor);
  const auto read = is_sparse ? read_sparse_tensor : read_tensor;
  if (values_.contains(name)) return;
  with_context(text("initializer \"", name, "\""), [&] {
    const bool is_read = read_.contains(name);
    define(name, is_read ? graph_.add_constant(read(tensor, context_.source)) : nullptr);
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

std::vector<Value*> Scope::add_operator(const NodeProto& node, graph::Origin origin,
                                        std::vector<Value*> inputs) {
  std::vector<bool> wanted;
  wanted.reserve(node.outputs.size());
  for (const std::string_view name : node.outputs) wanted.push_back(read_.contains(name));
  if (!inputs.empty() && inputs[0] && nodes::is_half(inputs[0]->type.dtype)) {
    origin.half_type = inputs[0]->type.dtype;
  }
  const Operator* known = find_operator(node.domain, node.op);
  if (known == nullptr) {
    destination_.has_faulty_node = true;
    fail(ErrorCode::unsupported, context_.missing_operators);
  }
  Import import(destination_.halves, std::move(origin), opset_of(context_, node.domain, node.op),
                std::move(inputs), std::move(wanted), known->inputs);
  import.random_nodes = &context_.random_nodes;
  for (const AttributeProto& attribute : node.attributes) {
    if (const std::optional<Bytes> message = resolved(attribute, context_)) {
      Attribute value = read_attribute(*message, context_.source);
      // Operators keep their lists, and each call of a function makes new copies of them.
      if (!std::holds_alternative<Tensor>(value)) charge_memory(message->size() * sizeof(int64_t));
      import.attributes.add(attribute.name, std::move(value));
    }
  }
  std::list<Nested> subgraphs;
  for (const SubgraphProto& subgraph : node.subgraphs) {
    import.attributes.add(subgraph.name, &subgraphs.emplace_back(*this, subgraph));
  }
  try {
    known->import(import);
    return import.finish();
  } catch (const Error& error) {
    destination_.has_faulty_node = error.code() != ErrorCode::io;
    throw;
  }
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
  Context call{context_.model,
               context_.source,
               context_.missing_operators,
               context_.random_nodes,
               function.opsets,
               &context_,
               {},
               origin.name + "/"};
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
  Scope scope(call, body, destination_);
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    scope.define(body.inputs[i].name, i < inputs.size() ? inputs[i] : nullptr);
  }
  return scope.add_nodes();
}

Value* Scope::output(const ValueInfoProto& output) {
  Value* value = find(output.name);
  require(value != nullptr, "it is an input that is left out");
  const DeclaredType declared = parse_type(output.type);
  if (declared.dtype &&
      (*declared.dtype != value->type.dtype || declared.is_sequence != value->type.is_sequence)) {
    fail(ErrorCode::invalid_argument, "it is declared as ", kind_of(declared.tensor_type()),
         ", but the graph computes ", kind_of(value->type));
  }
  return value;
}

}  // namespace lowbit::onnx
