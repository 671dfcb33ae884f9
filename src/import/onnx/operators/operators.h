// The importers of ONNX's operators. Each file of this folder ends with a table of those that it
// has.
#pragma once

#include "import/onnx/import.h"

namespace lowbit::onnx {

std::vector<Operator> attention_operators();
std::vector<Operator> binary_operators();
std::vector<Operator> control_flow_operators();
std::vector<Operator> conv_operators();
std::vector<Operator> copy_operators();
std::vector<Operator> image_operators();
std::vector<Operator> integer_matmul_operators();
std::vector<Operator> loss_operators();
std::vector<Operator> matmul_operators();
std::vector<Operator> normalization_operators();
std::vector<Operator> ort_operators();
std::vector<Operator> patch_operators();
std::vector<Operator> quantize_operators();
std::vector<Operator> random_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> reduce_operators();
std::vector<Operator> sequence_operators();
std::vector<Operator> signal_operators();
std::vector<Operator> unary_operators();
std::vector<Operator> views_operators();
std::vector<Operator> all_operators();

// What importers in several files share.

/// ONNX Runtime's QLinear operators are defined as DQ, a float operator, and Q; so they are
/// imported as that. This takes the scale and zero point from inputs `first + 1` and `first + 2`.
Value* dequantized_input(Import& import, size_t first);
/// Quantizes to the type of `like`, with the scale and zero point in input `scale` and the next.
Value* quantized_like(Import& import, Value* real, size_t scale, const Value* like);
/// Sets the output to that, with the type of the first input.
void quantize_output(Import& import, Value* real, size_t scale);

/// The inputs of ConvInteger or MatMulInteger, in `Product`'s order.
std::vector<Value*> integer_product_inputs(Value* data, Value* weights, Value* data_zero_point,
                                           Value* weight_zero_point);
/// The first six inputs of QLinearConv, QLinearMatMul or QGemm, and the output's scale and zero
/// point, which are inputs `output_scale` and the next.
std::vector<Value*> qlinear_product_inputs(Import& import, size_t output_scale);

/// Swaps the last two axes if asked to. Unless `any_rank`, the value must be a matrix.
Value* gemm_operand(Import& import, Value* value, bool transpose, bool any_rank = false);

}  // namespace lowbit::onnx
