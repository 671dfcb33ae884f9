// Operators that move values between an image and the windows over it. Unless said otherwise, they
// take f32 or f64, and 1 to 3 spatial axes.
#pragma once

#include <span>

#include "ops/conv/window.h"
#include "ops/step.h"

namespace lowbit::ops {

/// Adds up the columns [batch, channels * taps, windows] into [batch, channels, image...].
Step column_sum_step(DType type, const Window& window, const Shape& image, const Shape& columns);

struct DeformationSpec {
  Window window;
  int64_t groups;         ///< Of the convolution that reads the patches.
  int64_t offset_groups;  ///< Runs of channels that move together.
};

/// The patches that a deformable convolution multiplies. The inputs are a channels-last image, the
/// offsets [batch, offset groups * taps * axes, output...] and perhaps a mask without the factor
/// `axes`. The output is [batch, output..., groups * taps * channels of a group].
Step deformed_patches_step(DType type, const DeformationSpec& spec, std::span<const Shape> inputs);

/// The inputs are values of any unpacked type and their s64 places among all elements of the
/// output, whose others are zeros. `run` throws if a place is out of range.
Step unpool_step(DType type, std::span<const Shape> inputs, const Shape& output);

/// The input is [batch, axes, axes + 1], for the 2 or 3 spatial axes of `size`. The output is
/// [batch, spatial..., axes], with the coordinate along the last axis first.
Step affine_grid_step(DType type, const Shape& matrices, const Shape& size, bool aligns_corners);

}  // namespace lowbit::ops
