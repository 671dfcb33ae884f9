// The files that import only ONNX Runtime's own operators, those of the domain com.microsoft.
#pragma once

#include "import/onnx/operators/operators.h"

namespace lowbit::onnx {

std::vector<Operator> ort_attention_operators();
std::vector<Operator> ort_fusions_operators();

}  // namespace lowbit::onnx
