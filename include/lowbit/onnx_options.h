// What `GraphBuilder::onnx` takes besides an operator's name and inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lowbit/tensor.h"
#include "lowbit/value_info.h"

namespace lowbit {

/// A `ValueInfo` is an attribute that states a type.
using OnnxAttribute = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                                   std::vector<float>, std::vector<std::string>, Tensor, ValueInfo>;
using OnnxAttributes = std::map<std::string, OnnxAttribute, std::less<>>;

struct OnnxOptions {
  size_t outputs = 1;
  std::string domain = {};  ///< Empty for ONNX's own, or "com.microsoft".
  int64_t opset = 0;        ///< 0 means 29 in ONNX's own domain, and otherwise 1.
};

}  // namespace lowbit
