#include "import/onnx/operators/operators.h"

#include <map>

namespace lowbit::onnx {

std::vector<Operator> all_operators() {
  std::vector<Operator> all;
  for (const auto table : {attention_operators,      binary_operators,   control_flow_operators,
                           conv_operators,           copy_operators,     image_operators,
                           integer_matmul_operators, loss_operators,     matmul_operators,
                           normalization_operators,  ort_operators,      patch_operators,
                           quantize_operators,       random_operators,   recurrent_operators,
                           reduce_operators,         sequence_operators, signal_operators,
                           unary_operators,          views_operators}) {
    for (const Operator& each : table()) all.push_back(each);
  }
  return all;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  static const auto operators = [] {
    std::map<std::pair<std::string_view, std::string_view>, Operator> by_name;
    for (const Operator& each : all_operators())
      by_name.emplace(std::pair(each.domain, each.name), each);
    return by_name;
  }();
  const auto found = operators.find({domain, name});
  return found == operators.end() ? nullptr : &found->second;
}

}  // namespace lowbit::onnx
