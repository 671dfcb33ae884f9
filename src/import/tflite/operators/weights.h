// Reading the weights and biases of products, and "dynamic-range" products: those of floats with
// 8-bit weights, whose input is quantized in each run.
#pragma once

#include "import/tflite/operation.h"
#include "ops/conv/window.h"

namespace lowbit::tflite {

/// The real values of weights, with their axes in `order` unless that is empty.
Value* real_weights(Operation& op, size_t input, const AxisOrder& order = {});

/// The real values of a bias, or null if it is left out. An integer one counts in the units of the
/// sums, whatever scale the file gives it.
Value* real_bias(Operation& op, size_t input, size_t data, size_t weights);

/// `x` times the matrix that is input 1. That is [outputs, depth] if `is_transposed`.
Value* times_weights(Operation& op, Value* x, bool is_transposed);

/// A convolution of floats with input 1, which is [outputs, height, width, inputs of a group], on
/// integer kernels; null if the types are others.
Value* dynamic_convolution(Operation& op, const ops::Window& window, int64_t groups);

}  // namespace lowbit::tflite
