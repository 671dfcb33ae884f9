#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

using OperatorTable = std::map<std::string_view, Operator>;

OperatorTable table_of(std::initializer_list<std::vector<Operator>> lists) {
  OperatorTable table;
  for (const std::vector<Operator>& list : lists) {
    for (const Operator& known : list) table.emplace(known.name, known);
  }
  return table;
}

}  // namespace

const Operator* find_operator(const OperatorInfo& info) {
  static const OperatorTable builtin =
      table_of({control_flow_operators(), detection_operators(), elementwise_operators(),
                image_operators(), indexing_operators(), product_operators(), recurrent_operators(),
                reduce_operators(), shape_operators(), signal_operators()});
  static const OperatorTable custom =
      table_of({custom_detection_operators(), mediapipe_operators()});
  const OperatorTable& table = info.is_custom ? custom : builtin;
  const auto found = table.find(info.name);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace lowbit::tflite
