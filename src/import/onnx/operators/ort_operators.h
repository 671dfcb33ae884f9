// The files that import only ONNX Runtime's own operators, those of the domain com.microsoft.
#pragma once

#include "import/onnx/operators/operators.h"

namespace lowbit::onnx {

std::vector<Operator> ort_attention_operators();
std::vector<Operator> ort_block_weights_operators();
std::vector<Operator> ort_decoder_operators();
std::vector<Operator> ort_fusions_operators();
std::vector<Operator> ort_standard_forms_operators();

/// The operands of an 8-bit matrix product with a float result. A zero point may be null.
struct ScaledOperands {
  Value* data;
  Value* data_scale;
  Value* data_zero_point;
  Value* weights;
  Value* weight_scale;
  Value* weight_zero_point;
};
/// Their product, plus the bias unless it is null. A pass makes one node of it.
Value* scaled_product(Import& import, const ScaledOperands& operands, Value* bias);

}  // namespace lowbit::onnx
