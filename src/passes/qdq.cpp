#include "passes/qdq.h"

namespace lowbit::passes {

std::optional<Encoding> dequantized_from(const Value& value) {
  return is_dequantize(value.producer) ? value.producer->input_encoding(0) : std::nullopt;
}

std::optional<Encoding> quantized_to(const Value& value) {
  std::optional<Encoding> encoding;
  for (const auto [reader, input] : value.uses) {
    if (!is_quantize(reader) || !reader->output_encoding || reader->input_encoding(0) ||
        (encoding && encoding != reader->output_encoding)) {
      return {};
    }
    encoding = reader->output_encoding;
  }
  return encoding;
}

void remove_quantizers(Graph& graph, Value& value) {
  for (const Use& use : std::vector(value.uses)) graph.replace(*use.node, value);
}

}  // namespace lowbit::passes
