// Quantization whose scale and zero point are found in each run.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

/// ONNX's DynamicQuantizeLinear of f32. The outputs are the u8 levels, the scale and the zero
/// point. Zeros alone get a scale of 1, and a NaN anywhere makes the scale NaN.
std::unique_ptr<Prepared> prepare_dynamic_quantize(const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
