#include "import/onnx/metadata.h"

namespace lowbit::onnx {
namespace {

void read_graph(Bytes graph, ModelMetadata& metadata) {
  enum { kName = 2, kDocString = 10 };
  for_each_field(graph, [&](const Field& field) {
    if (field.number == kName) metadata.graph_name = field.string();
    if (field.number == kDocString) metadata.graph_description = field.string();
  });
}

}  // namespace

std::pair<std::string_view, std::string_view> parse_entry(Bytes entry) {
  enum { kKey = 1, kValue = 2 };
  std::pair<std::string_view, std::string_view> result;
  for_each_field(entry, [&](const Field& field) {
    if (field.number == kKey) result.first = field.string();
    if (field.number == kValue) result.second = field.string();
  });
  return result;
}

ModelMetadata parse_metadata(Bytes model) {
  enum { kProducerName = 2, kDomain = 4, kVersion, kDocString, kGraph, kProperty = 14 };
  ModelMetadata metadata;
  for_each_field(model, [&](const Field& field) {
    if (field.number == kProducerName) metadata.producer_name = field.string();
    if (field.number == kDomain) metadata.domain = field.string();
    if (field.number == kVersion) metadata.version = field.integer();
    if (field.number == kDocString) metadata.description = field.string();
    if (field.number == kGraph) read_graph(field.bytes(), metadata);
    if (field.number == kProperty) {
      const auto [key, value] = parse_entry(field.bytes());
      metadata.properties[std::string(key)] = value;
    }
  });
  return metadata;
}

}  // namespace lowbit::onnx
