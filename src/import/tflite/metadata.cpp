// Besides its description, a model may hold a second FlatBuffer, "TFLITE_METADATA", which tells
// among other things how to normalise an input's pixels.
#include "import/tflite/metadata.h"

#include "base/error.h"

namespace lowbit::tflite {
namespace {

std::string comma_separated(const std::vector<float>& values) {
  std::string list;
  for (const float value : values) list += text(list.empty() ? "" : ",", double{value});
  return list;
}

void read_model_card(Source& source, uint64_t offset, ModelMetadata& metadata) {
  enum { kName, kDescription, kSubgraphs = 3 };
  constexpr int kInputs = 2;
  constexpr int kProcessUnits = 4;
  enum { kUnitType, kUnit };
  constexpr int kNormalization = 1;
  enum { kMean, kDeviation };

  const Table card(source, offset);
  metadata.properties["tflite.name"] = card.string(kName);
  metadata.graph_description = card.string(kDescription);
  const Table input = card.item(kSubgraphs, 0, "subgraph").item(kInputs, 0, "input");
  for (const Table& unit : input.tables(kProcessUnits)) {
    if (unit.byte(kUnitType) != kNormalization) continue;
    const Table numbers = unit.table(kUnit);
    metadata.properties["tflite.input_mean"] = comma_separated(numbers.vector<float>(kMean));
    metadata.properties["tflite.input_std"] = comma_separated(numbers.vector<float>(kDeviation));
  }
}

}  // namespace

ModelMetadata read_metadata(const File& file, const std::vector<SignatureInfo>& signatures) {
  ModelMetadata metadata = {.description = file.description()};
  for (const SignatureInfo& signature : signatures) {
    std::string& keys = metadata.properties["tflite.signatures"];
    keys += (keys.empty() ? "" : ",") + signature.key;
  }
  try {
    const Extent card = file.metadata("TFLITE_METADATA");
    if (card.count > 0) read_model_card(file.source(), card.offset, metadata);
  } catch (const Error& error) {
    // The model runs as well without the rest of it.
    if (error.code() != ErrorCode::invalid_argument) throw;
  }
  return metadata;
}

}  // namespace lowbit::tflite
