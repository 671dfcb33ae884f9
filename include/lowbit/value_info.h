#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lowbit/dtype.h"
#include "lowbit/quant_params.h"

namespace lowbit {

/// One axis of a model's input or output.
struct Dimension {
  int64_t size = -1;  ///< Negative if it is free.
  std::string name;   ///< A free axis's name, if the model gives one.
};

struct ValueInfo {
  std::string name;
  DType type = DType::f32;
  std::optional<std::vector<Dimension>> shape;  ///< Absent if the rank is not known.
  /// The scale and zero point, if the file says that its integers stand for real numbers.
  std::optional<Encoding> quantization = {};
  bool is_sequence = false;  ///< It is a `Tensor::sequence`, whose items have the type and shape.
  bool is_optional = false;  ///< It may be `Tensor::none`. Such an input need not be fed.
};

}  // namespace lowbit
