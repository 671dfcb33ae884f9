// The parts of onnx.proto that inference needs. They point into the model's bytes. Tensors and
// attributes stay encoded until the importer reaches them.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "lowbit/session.h"
#include "onnx/wire.h"

namespace lowbit::onnx {

struct NodeProto {
  std::string_view name;
  std::string_view op;
  std::string_view domain;  ///< Empty for the default domain.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Bytes> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  Bytes type;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<Bytes> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct ModelProto {
  GraphProto graph;
  std::map<std::string_view, int64_t> opsets;  ///< By domain.
};

/// Throws one clear error for bytes that are empty, truncated or some other kind of file.
ModelProto parse_model(Bytes bytes);

/// The element type is absent if the model leaves it out. Throws for anything but a tensor.
struct DeclaredType {
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
};
DeclaredType parse_type(Bytes type);

}  // namespace lowbit::onnx
