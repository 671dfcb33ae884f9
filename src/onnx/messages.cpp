#include "onnx/messages.h"

#include <algorithm>

#include "base/error.h"
#include "nodes/import.h"
#include "onnx/payloads.h"

namespace lowbit::onnx {
namespace {

std::string_view domain_of(const Field& field) {
  return field.string() == "ai.onnx" ? std::string_view() : field.string();
}

GraphProto parse_graph(Bytes bytes, int depth);

// Also gives the graph that the attribute holds, if any.
std::pair<AttributeProto, std::optional<Bytes>> parse_attribute(Bytes bytes) {
  enum { kName = 1, kGraph = 6, kReference = 21 };
  AttributeProto attribute{{}, {}, bytes};
  std::optional<Bytes> graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kName) attribute.name = field.string();
    if (field.number == kGraph) graph = field.bytes();
    if (field.number == kReference) attribute.reference = field.string();
  });
  return {attribute, graph};
}

void append_outer_names(const GraphProto& graph, std::vector<std::string_view>& names) {
  std::unordered_set<std::string_view> outer = names_read(graph);
  for (const Bytes tensor : graph.initializers) outer.erase(tensor_name(tensor));
  for (const ValueInfoProto& input : graph.inputs) outer.erase(input.name);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.outputs) outer.erase(name);
  }
  names.insert(names.end(), outer.begin(), outer.end());
}

NodeProto parse_node(Bytes bytes, int depth) {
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
      node.subgraphs.push_back({attribute.name, parse_graph(*graph, depth + 1)});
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
  ValueInfoProto info;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kName) info.name = field.string();
    if (field.number == kType) info.type = field.bytes();
  });
  return info;
}

GraphProto parse_graph(Bytes bytes, int depth) {
  enum { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
  check_nesting(depth);
  GraphProto graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kNode) graph.nodes.push_back(parse_node(field.bytes(), depth));
    if (field.number == kInitializer) graph.initializers.push_back(field.bytes());
    if (field.number == kInput) graph.inputs.push_back(parse_value_info(field.bytes()));
    if (field.number == kOutput) graph.outputs.push_back(parse_value_info(field.bytes()));
    if (field.number == kSparseInitializer) {
      fail(ErrorCode::unsupported, "sparse initializers are not supported");
    }
  });
  std::unordered_set<std::string_view> constants;
  for (const Bytes tensor : graph.initializers) constants.insert(tensor_name(tensor));
  std::erase_if(graph.inputs, [&](const auto& input) { return constants.contains(input.name); });
  return graph;
}

std::pair<std::string_view, int64_t> parse_opset(Bytes bytes) {
  enum { kDomain = 1, kVersion = 2 };
  std::pair<std::string_view, int64_t> opset;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kDomain) opset.first = domain_of(field);
    if (field.number == kVersion) opset.second = field.integer();
  });
  return opset;
}

void add_function(Bytes bytes, ModelProto& model) {
  enum { kName = 1, kInput = 4, kOutput, kAttribute, kNode, kOpsetImport = 9, kDomain };
  enum { kDefault = 11, kOverload = 13 };
  ModelProto::FunctionKey key;
  FunctionProto function;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kDomain) std::get<0>(key) = domain_of(field);
    if (field.number == kName) std::get<1>(key) = field.string();
    if (field.number == kOverload) std::get<2>(key) = field.string();
    if (field.number == kInput) function.body.inputs.push_back({field.string(), {}});
    if (field.number == kOutput) function.body.outputs.push_back({field.string(), {}});
    if (field.number == kNode) function.body.nodes.push_back(parse_node(field.bytes(), 0));
    if (field.number == kOpsetImport) function.opsets.insert(parse_opset(field.bytes()));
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
    if (field.number == kValue) dimension.size = std::max<int64_t>(field.integer(), -1);
    if (field.number == kName) dimension.name = field.string();
  });
  return dimension;
}

DeclaredType parse_tensor_type(Bytes bytes) {
  enum { kElementType = 1, kShape = 2, kShapeDimension = 1 };
  DeclaredType type;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kElementType && field.integer() != 0) {
      type.dtype = nodes::dtype_from_onnx(field.integer());
    }
    if (field.number != kShape) return;
    type.shape.emplace();
    for_each_field(field.bytes(), [&](const Field& axis) {
      if (axis.number == kShapeDimension) type.shape->push_back(parse_dimension(axis.bytes()));
    });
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

std::unordered_set<std::string_view> names_read(const GraphProto& graph) {
  std::unordered_set<std::string_view> names;
  for (const NodeProto& node : graph.nodes) names.insert(node.reads.begin(), node.reads.end());
  for (const ValueInfoProto& output : graph.outputs) names.insert(output.name);
  names.erase("");
  return names;
}

void check_nesting(int depth) {
  constexpr int kDeepest = 32;
  if (depth <= kDeepest) return;
  fail(ErrorCode::limit_exceeded, "subgraphs and functions are nested more than ", kDeepest,
       " deep");
}

std::optional<Shape> DeclaredType::sizes() const {
  if (!shape) return {};
  Shape result;
  for (const Dimension& dimension : *shape) result.push_back(dimension.size);
  return result;
}

ModelProto parse_model(Bytes bytes) {
  enum { kGraph = 7, kOpsetImport = 8, kFunction = 25 };
  check_signature(bytes);
  ModelProto model;
  std::optional<Bytes> graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kGraph) graph = field.bytes();
    if (field.number == kOpsetImport) model.opsets.insert(parse_opset(field.bytes()));
    if (field.number == kFunction) add_function(field.bytes(), model);
  });
  if (!graph || model.opsets.empty()) {
    fail(ErrorCode::invalid_model, "this is not an ONNX model, or it is truncated: it has no ",
         graph ? "opset" : "graph");
  }
  model.graph = parse_graph(*graph, 0);
  return model;
}

DeclaredType parse_type(Bytes bytes) {
  enum { kTensorType = 1, kDenotation = 6 };
  DeclaredType type;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kTensorType) {
      type = parse_tensor_type(field.bytes());
    } else if (field.number != kDenotation) {
      fail(ErrorCode::unsupported,
           "sequences, maps, optionals and sparse tensors are not supported");
    }
  });
  return type;
}

}  // namespace lowbit::onnx
