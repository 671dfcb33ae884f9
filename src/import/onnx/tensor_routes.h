// Where in an ONNX file tensors can be, for code that looks for them without parsing the rest.
#pragma once

#include <cstdint>
#include <optional>

namespace lowbit::onnx {

enum class MessageKind : uint8_t { model, graph, function, node, attribute, sparse_tensor, tensor };

/// Deeper than any model that loads. A subgraph adds three messages.
inline constexpr int kDeepestMessage = 200;

/// What the field of this number holds, if it is a message that can lead to a tensor.
constexpr std::optional<MessageKind> toward_tensor(MessageKind from, uint32_t number) {
  using enum MessageKind;
  if (from == model && number == 7) return graph;
  if (from == model && number == 25) return function;
  if (from == graph && number == 1) return node;
  if (from == graph && number == 5) return tensor;
  if (from == function && number == 7) return node;
  if (from == function && number == 11) return attribute;
  if (from == node && number == 5) return attribute;
  if (from == attribute && number == 5) return tensor;
  if (from == attribute && number == 6) return graph;
  if ((from == graph && number == 15) || (from == attribute && number == 22)) return sparse_tensor;
  if (from == sparse_tensor && (number == 1 || number == 2)) return tensor;
  return {};
}

}  // namespace lowbit::onnx
