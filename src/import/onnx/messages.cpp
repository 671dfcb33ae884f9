#include "import/onnx/messages.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "import/onnx/import.h"
#include "import/onnx/payloads.h"

namespace lowbit::onnx {
namespace {

std::string_view domain_of(const Field& field) {
  return field.string() == "ai.onnx" ? std::string_view() : field.string();
}

// Where the reader is. A node takes 2 bytes in a file and 200 here, so they are counted first.
struct Progress {
  int depth;
  size_t& nodes;
};

void reserve_nodes(Bytes bytes, uint32_t number, GraphProto& graph, Progress progress) {
  const size_t before = progress.nodes;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == number) check_node_count(++progress.nodes);
  });
  graph.nodes.reserve(progress.nodes - before);
}

GraphProto parse_graph(Bytes bytes, Progress progress);

// Also gives the graph that the attribute holds, if any.
std::pair<AttributeProto, std::optional<Bytes>> parse_attribute(Bytes bytes) {
  enum { kName = 1, kGraph = 6, kReference = 21 };
  AttributeProto attribute{{}, {}, bytes};
  std::optional<Bytes> graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kName) attribute.name = field.string();
    if (field.number == kGraph) field.keep_message(graph, "an attribute's graph");
    if (field.number == kReference) attribute.reference = field.string();
  });
  return {attribute, graph};
}

template <typename Visit>
void for_each_read(const GraphProto& graph, const Visit& visit) {
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.reads) {
      if (!name.empty()) visit(name);
    }
  }
  for (const ValueInfoProto& output : graph.outputs) {
    if (!output.name.empty()) visit(output.name);
  }
}

NameSet initializer_names(const GraphProto& graph) {
  NameSet names;
  for (const Bytes tensor : graph.initializers) names.insert(tensor_name(tensor));
  for (const Bytes tensor : graph.sparse_initializers) names.insert(sparse_tensor_name(tensor));
  return names;
}

void append_outer_names(const GraphProto& graph, std::vector<std::string_view>& names) {
  NameSet seen = initializer_names(graph);
  for (const ValueInfoProto& input : graph.inputs) seen.insert(input.name);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) seen.insert(name);
  }
  for_each_read(graph, [&](std::string_view name) {
    if (seen.insert(name)) names.push_back(name);
  });
}

NodeProto parse_node(Bytes bytes, Progress progress) {
  enum { kInput = 1, kOutput, kName, kOpType, kAttribute, kDomain = 7, kOverload };
  NodeProto node;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kInput) node.inputs.push_back(field.string());
    if (field.number == kOutput) node.outputs.push_back(field.string());
    if (field.number == kName) node.name = field.string();
    if (field.number == kOpType) node.op = field.string();
    if (field.number == kDomain) node.domain = domain_of(field);
    if (field.number == kOverload) node.overload = field.string();
    if (field.number != kAttribute) return;
    if (const auto [attribute, graph] = parse_attribute(field.bytes()); graph) {
      node.subgraphs.push_back(
          {attribute.name, parse_graph(*graph, {progress.depth + 1, progress.nodes})});
    } else {
      node.attributes.push_back(attribute);
    }
  });
  node.reads = node.inputs;
  for (const auto& [name, graph] : node.subgraphs) append_outer_names(graph, node.reads);
  return node;
}

ValueInfoProto parse_value_info(Bytes bytes) {
  enum { kName = 1, kType = 2 };
  std::string_view name;
  std::optional<Bytes> type;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kName) name = field.string();
    if (field.number == kType) field.keep_message(type, "a value's type");
  });
  return {name, type.value_or(Bytes())};
}

GraphProto parse_graph(Bytes bytes, Progress progress) {
  enum { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
  check_nesting(progress.depth);
  GraphProto graph;
  reserve_nodes(bytes, kNode, graph, progress);
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kNode) graph.nodes.push_back(parse_node(field.bytes(), progress));
    if (field.number == kInitializer) graph.initializers.push_back(field.bytes());
    if (field.number == kInput) graph.inputs.push_back(parse_value_info(field.bytes()));
    if (field.number == kOutput) graph.outputs.push_back(parse_value_info(field.bytes()));
    if (field.number == kSparseInitializer) graph.sparse_initializers.push_back(field.bytes());
  });
  const NameSet constants = initializer_names(graph);
  for (const ValueInfoProto& input : std::exchange(graph.inputs, {})) {
    (constants.contains(input.name) ? graph.initialized_inputs : graph.inputs).push_back(input);
  }
  return graph;
}

// Of several versions of one domain, ONNX binds nodes to the highest.
void add_opset(Bytes bytes, Opsets& opsets) {
  enum { kDomain = 1, kVersion = 2 };
  std::string_view domain;
  int64_t version = 0;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kDomain) domain = domain_of(field);
    if (field.number == kVersion) version = field.integer();
  });
  opsets[domain] = std::max(opsets[domain], version);
}

void add_function(Bytes bytes, ModelProto& model, Progress progress) {
  enum { kName = 1, kInput = 4, kOutput, kAttribute, kNode, kOpsetImport = 9, kDomain };
  enum { kDefault = 11, kOverload = 13 };
  ModelProto::FunctionKey key;
  FunctionProto function{.size = bytes.size()};
  reserve_nodes(bytes, kNode, function.body, progress);
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kDomain) std::get<0>(key) = domain_of(field);
    if (field.number == kName) std::get<1>(key) = field.string();
    if (field.number == kOverload) std::get<2>(key) = field.string();
    if (field.number == kInput) function.body.inputs.push_back({field.string(), {}});
    if (field.number == kOutput) function.body.outputs.push_back({field.string(), {}});
    if (field.number == kNode) function.body.nodes.push_back(parse_node(field.bytes(), progress));
    if (field.number == kOpsetImport) add_opset(field.bytes(), function.opsets);
    if (field.number == kAttribute) function.attributes.try_emplace(field.string());
    if (field.number == kDefault) {
      function.attributes[parse_attribute(field.bytes()).first.name] = field.bytes();
    }
  });
  require(model.functions.emplace(key, std::move(function)).second, "the function ",
          std::get<1>(key), " is defined twice");
}

Dimension parse_dimension(Bytes bytes) {
  enum { kValue = 1, kName = 2 };
  Dimension dimension;
  for_each_field(bytes, [&](const Field& field) {
    // The two are alternatives, so the later one replaces the other.
    if (field.number == kValue) dimension = {std::max<int64_t>(field.integer(), -1), {}};
    if (field.number == kName) dimension = {-1, std::string(field.string())};
  });
  return dimension;
}

DeclaredType parse_tensor_type(Bytes bytes) {
  enum { kElementType = 1, kShape = 2, kShapeDimension = 1 };
  DeclaredType type;
  std::optional<Bytes> shape;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kElementType && field.integer() != 0) {
      type.dtype = dtype_from_onnx(field.integer());
    }
    if (field.number == kShape) field.keep_message(shape, "a value's shape");
  });
  if (!shape) return type;
  type.shape.emplace();
  for_each_field(*shape, [&](const Field& axis) {
    if (axis.number == kShapeDimension) type.shape->push_back(parse_dimension(axis.bytes()));
  });
  return type;
}

// Names the files that people most often have in place of a model.
void check_signature(Bytes bytes) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (start.empty()) fail(ErrorCode::invalid_model, "this is not an ONNX model: it is empty");
  if (start.starts_with("version https://git-lfs")) {
    fail(ErrorCode::invalid_model,
         "this is a Git LFS pointer, not the model itself; fetch the model with \"git lfs pull\"");
  }
  if (start.starts_with("PK\x03\x04")) {
    fail(ErrorCode::invalid_model,
         "this is not an ONNX model: it is a zip archive, such as a PyTorch checkpoint");
  }
  // Writers put fields in the order of their numbers, so a model opens with its IR version.
  constexpr char kIrVersionKey = 0x08;
  if (start[0] != kIrVersionKey) fail(ErrorCode::invalid_model, "this is not an ONNX model");
}

}  // namespace

const FunctionProto* ModelProto::function_for(const NodeProto& node) const {
  const auto found = functions.find({node.domain, node.op, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

NameSet names_read(const GraphProto& graph) {
  NameSet names(graph.nodes.size());
  for_each_read(graph, [&](std::string_view name) { names.insert(name); });
  return names;
}

void check_nesting(int depth) {
  constexpr int kDeepest = 32;
  if (depth <= kDeepest) return;
  fail(ErrorCode::limit_exceeded, "subgraphs and functions are nested more than ", kDeepest,
       " deep");
}

void check_node_count(size_t count) {
  constexpr size_t kMost = 1'000'000;
  if (count <= kMost) return;
  fail(ErrorCode::limit_exceeded, "the model has more than ", kMost,
       " nodes, counting those of each subgraph and function call");
}

std::optional<Shape> DeclaredType::sizes() const {
  if (!shape) return {};
  Shape result;
  for (const Dimension& dimension : *shape) result.push_back(dimension.size);
  return result;
}

graph::TensorType DeclaredType::tensor_type() const {
  require(dtype.has_value(), "it has no element type");
  // As in ONNX Runtime, the items of a sequence need not have the shape that it declares.
  return {*dtype, is_sequence ? std::nullopt : sizes(), is_sequence, is_optional};
}

ModelProto parse_model(Bytes bytes) {
  enum { kIrVersion = 1, kGraph = 7, kOpsetImport = 8, kFunction = 25 };
  check_signature(bytes);
  ModelProto model;
  size_t nodes = 0;
  std::optional<Bytes> graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kIrVersion) model.ir_version = field.integer();
    if (field.number == kGraph) field.keep_message(graph, "the graph");
    if (field.number == kOpsetImport) add_opset(field.bytes(), model.opsets);
    if (field.number == kFunction) add_function(field.bytes(), model, {0, nodes});
  });
  if (!graph || model.opsets.empty()) {
    fail(ErrorCode::invalid_model, "this is not an ONNX model, or it is truncated: it has no ",
         graph ? "opset" : "graph");
  }
  model.graph = parse_graph(*graph, {0, nodes});
  return model;
}

DeclaredType parse_type(Bytes bytes) {
  enum { kTensorType = 1, kSequenceType = 4, kDenotation = 6, kOptionalType = 9, kElement = 1 };
  // Moves on to what a container of this kind holds, if the type is one.
  const auto unwrap = [&](uint32_t kind) {
    const std::optional<Bytes> container = message_in(bytes, kind, "a value's type");
    if (container) bytes = message_in(*container, kElement, "a value's type").value_or(Bytes());
    return container.has_value();
  };
  const bool is_optional = unwrap(kOptionalType);
  const bool is_sequence = unwrap(kSequenceType);
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kTensorType || field.number == kDenotation) return;
    fail(ErrorCode::unsupported,
         "maps, sparse tensors and nested sequences are not supported as values");
  });
  DeclaredType type =
      parse_tensor_type(message_in(bytes, kTensorType, "a value's tensor type").value_or(Bytes()));
  type.is_sequence = is_sequence;
  type.is_optional = is_optional;
  return type;
}

}  // namespace lowbit::onnx
