// The importers of TFLite's operators. Each file of this folder lists its own.
#pragma once

#include "import/tflite/operation.h"

namespace lowbit::tflite {

/// What an operator does with complex inputs. With `each_part` it is imported once for their real
/// parts, and once for their imaginary ones.
enum class Complex : uint8_t { refused, each_part, taken };

struct Operator {
  std::string_view name;
  void (*import)(Operation& op);
  Complex complex = Complex::refused;
  /// The fields of its options that name subgraphs.
  std::vector<int> subgraph_fields = {};
};

/// Null if lowbit lacks it.
const Operator* find_operator(const OperatorInfo& info);

std::vector<Operator> control_flow_operators();
std::vector<Operator> detection_operators();
std::vector<Operator> elementwise_operators();
std::vector<Operator> image_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> product_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> reduce_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> signal_operators();

// The custom ones.
std::vector<Operator> custom_detection_operators();
std::vector<Operator> mediapipe_operators();

}  // namespace lowbit::tflite
