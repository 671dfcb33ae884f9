// An ONNX file as a tree of protobuf fields, which a fuzzer can change and write again.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/onnx/wire.h"

namespace lowbit::fuzz {

/// The messages of onnx.proto that are opened. All else is a `leaf`.
enum class Kind : uint8_t {
  leaf,
  model,
  opset,
  function,
  graph,
  node,
  attribute,
  tensor,
  entry,
  value_info,
  type,
  tensor_type,
  shape,
  dimension
};

// Field numbers.
constexpr uint32_t kModelGraph = 7, kOpsetVersion = 2;
constexpr uint32_t kGraphNode = 1, kGraphInitializer = 5, kGraphInput = 11, kGraphOutput = 12;
constexpr uint32_t kNodeInput = 1, kNodeOutput = 2, kNodeOp = 4, kNodeAttribute = 5;
constexpr uint32_t kName = 1;  ///< Of an attribute or a value.
constexpr uint32_t kAttributeFloat = 2, kAttributeInt = 3, kAttributeInts = 8;
constexpr uint32_t kTensorDims = 1, kTensorType = 2, kTensorName = 8, kTensorData = 9;

struct Message {
  uint32_t number = 0;
  onnx::WireType type = onnx::WireType::bytes;
  Kind kind = Kind::leaf;
  uint64_t bits = 0;
  std::string bytes = {};
  std::vector<Message> fields = {};

  static Message integer(uint32_t number, int64_t value);
  static Message text(uint32_t number, std::string value);

  /// Adds the field if there is none.
  Message& field(uint32_t wanted, onnx::WireType wanted_type = onnx::WireType::bytes);
  std::vector<Message*> all(uint32_t wanted);
  /// This message and those inside it, at any depth.
  std::vector<Message*> everything();
  std::vector<Message*> everything(Kind wanted);

  /// Empty, or 0, if there is no such field.
  std::string_view text_of(uint32_t wanted) const;
  int64_t integer_of(uint32_t wanted) const;
  std::vector<int64_t> integers_of(uint32_t wanted) const;

  void remove(uint32_t unwanted);
  void set_integers(uint32_t wanted, const std::vector<int64_t>& values);
};

/// Nothing, if the bytes are not protobuf.
std::optional<Message> decode_model(const uint8_t* data, size_t size);
std::string encode(const Message& message);

}  // namespace lowbit::fuzz
