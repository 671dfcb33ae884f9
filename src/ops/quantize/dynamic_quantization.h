// Quantization whose scale and zero point are found in each run.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

/// ONNX's DynamicQuantizeLinear of f32. The outputs are the u8 levels, the scale and the zero
/// point. Zeros alone get a scale of 1, and a NaN anywhere makes the scale NaN.
std::unique_ptr<Prepared> prepare_dynamic_quantize(const kernels::Table& table = kernels::active());

/// The same for each item by itself, where an item is the last `axes` axes. The outputs are the
/// levels, the f32 scales, and the f32 offsets `-zero_point * scale`.
Step item_quantize_step(size_t axes, const Shape& input,
                        const kernels::Table& table = kernels::active());
/// The shape of those scales and offsets. Throws if the input has too few axes.
Shape item_scales_shape(size_t axes, Shape input);

}  // namespace lowbit::ops
