#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lowbit {

/// What a model says about itself. Whatever it leaves out is empty, or 0.
struct ModelMetadata {
  std::string producer_name;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> properties;  ///< ONNX's `metadata_props`.
};

}  // namespace lowbit
