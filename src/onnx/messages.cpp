#include "onnx/messages.h"

#include <algorithm>

#include "base/error.h"
#include "nodes/import.h"

namespace lowbit::onnx {
namespace {

std::string_view domain_of(const Field& field) {
  return field.string() == "ai.onnx" ? std::string_view() : field.string();
}

NodeProto parse_node(Bytes bytes) {
  enum { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7 };
  NodeProto node;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kInput) node.inputs.push_back(field.string());
    if (field.number == kOutput) node.outputs.push_back(field.string());
    if (field.number == kName) node.name = field.string();
    if (field.number == kOpType) node.op = field.string();
    if (field.number == kAttribute) node.attributes.push_back(field.bytes());
    if (field.number == kDomain) node.domain = domain_of(field);
  });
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

GraphProto parse_graph(Bytes bytes) {
  enum { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
  GraphProto graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kNode) graph.nodes.push_back(parse_node(field.bytes()));
    if (field.number == kInitializer) graph.initializers.push_back(field.bytes());
    if (field.number == kInput) graph.inputs.push_back(parse_value_info(field.bytes()));
    if (field.number == kOutput) graph.outputs.push_back(parse_value_info(field.bytes()));
    if (field.number == kSparseInitializer) {
      fail(ErrorCode::unsupported, "sparse initializers are not supported");
    }
  });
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

ModelProto parse_model(Bytes bytes) {
  enum { kGraph = 7, kOpsetImport = 8 };
  check_signature(bytes);
  ModelProto model;
  std::optional<Bytes> graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.number == kGraph) graph = field.bytes();
    if (field.number == kOpsetImport) model.opsets.insert(parse_opset(field.bytes()));
  });
  if (!graph || model.opsets.empty()) {
    fail(ErrorCode::invalid_model, "this is not an ONNX model, or it is truncated: it has no ",
         graph ? "opset" : "graph");
  }
  model.graph = parse_graph(*graph);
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
