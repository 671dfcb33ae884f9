#include "import/onnx/operators/ort_operators.h"

namespace lowbit::onnx {

std::vector<Operator> ort_operators() {
  std::vector<Operator> all;
  for (const auto table :
       {ort_attention_operators, ort_block_weights_operators, ort_decoder_operators,
        ort_fusions_operators, ort_standard_forms_operators}) {
    for (const Operator& each : table()) all.push_back(each);
  }
  return all;
}

}  // namespace lowbit::onnx
