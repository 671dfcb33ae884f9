// The parts of onnx.proto that inference needs. They point into the model's bytes. Tensors and
// attributes stay encoded until the importer reaches them.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "graph/tensor_type.h"
#include "import/onnx/name_map.h"
#include "import/onnx/wire.h"
#include "lowbit/tensor.h"
#include "lowbit/value_info.h"

namespace lowbit::onnx {

struct AttributeProto {
  std::string_view name;
  std::string_view reference;  ///< In a function, the name of the call's attribute to use instead.
  Bytes message;
};

struct SubgraphProto;

struct NodeProto {
  std::string_view name;
  std::string_view op;
  std::string_view domain;  ///< Empty for the default domain.
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;  ///< But for those that are graphs.
  std::vector<SubgraphProto> subgraphs;
  /// Its inputs, then the names that its subgraphs read and do not define.
  std::vector<std::string_view> reads;
};

struct ValueInfoProto {
  std::string_view name;
  Bytes type;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<Bytes> initializers;
  std::vector<Bytes> sparse_initializers;
  std::vector<ValueInfoProto> inputs;  ///< Without those that an initializer gives a value.
  std::vector<ValueInfoProto> initialized_inputs;
  std::vector<ValueInfoProto> outputs;
};

struct SubgraphProto {
  std::string_view name;  ///< Of the attribute.
  GraphProto graph;
};

/// Versions by domain.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  size_t size = 0;  ///< Its bytes in the file.
  GraphProto body;
  Opsets opsets;
  std::map<std::string_view, std::optional<Bytes>> attributes;  ///< With their defaults.
};

struct ModelProto {
  /// Domain, name and overload.
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  int64_t ir_version = 0;
  GraphProto graph;
  Opsets opsets;
  std::map<FunctionKey, FunctionProto> functions;

  /// Null unless the node calls one of the model's functions.
  const FunctionProto* function_for(const NodeProto& node) const;
};

/// The names that a graph's nodes read, and those of its outputs.
NameSet names_read(const GraphProto& graph);

/// Throws if subgraphs and function calls lie `depth` deep in each other, and that is too deep.
void check_nesting(int depth);
/// Throws if a model may not have so many nodes.
void check_node_count(size_t count);

/// Throws one clear error for bytes that are empty, truncated or some other kind of file.
ModelProto parse_model(Bytes bytes);

/// The element type is absent if the model leaves it out. Throws for anything but a tensor, a
/// sequence of tensors, or an optional of either.
struct DeclaredType {
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
  bool is_sequence = false;
  bool is_optional = false;

  /// The shape, with -1 for each free axis.
  std::optional<Shape> sizes() const;
  /// What a value of this type is certain to be. Throws if there is no element type.
  graph::TensorType tensor_type() const;
};
DeclaredType parse_type(Bytes bytes);

}  // namespace lowbit::onnx
