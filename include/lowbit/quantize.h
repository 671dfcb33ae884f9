// Converting between real and quantized tensors.
//
//   quantize:    clamp(zero_point + round(x * (1 / scale))), ties to even; NaN gives the zero point
//   dequantize:  float(q - zero_point) * scale
//   requantize:  quantize the dequantized value
//
// Quantized types are u8, s8, u16, s16, s32, u4, s4, u2 and s2; real ones are f32, f16 and bf16.
// Tensors may have any strides. A new tensor has its axes in the same order in memory as the input,
// so channels-last stays channels-last.
#pragma once

#include <cstdint>

#include "lowbit/executor.h"
#include "lowbit/export.h"
#include "lowbit/quant_params.h"
#include "lowbit/tensor.h"

namespace lowbit {

LOWBIT_API Tensor quantize(const Tensor& input, DType type, const QuantParams& params,
                           Executor& executor = calling_thread());
LOWBIT_API Tensor dequantize(const Tensor& input, DType type = DType::f32,
                             Executor& executor = calling_thread());
LOWBIT_API Tensor requantize(const Tensor& input, DType type, const QuantParams& params,
                             Executor& executor = calling_thread());

// These write into `output`, which has the input's shape and gives the type and the parameters. It
// may overlap the input, at the cost of a copy.
LOWBIT_API void quantize_into(const Tensor& input, const Tensor& output,
                              Executor& executor = calling_thread());
LOWBIT_API void dequantize_into(const Tensor& input, const Tensor& output,
                                Executor& executor = calling_thread());
LOWBIT_API void requantize_into(const Tensor& input, const Tensor& output,
                                Executor& executor = calling_thread());

LOWBIT_API int32_t quantize_value(float value, const Encoding& encoding);
LOWBIT_API float dequantize_value(int32_t value, const Encoding& encoding);
LOWBIT_API int32_t requantize_value(int32_t value, const Encoding& from, const Encoding& to);

}  // namespace lowbit
