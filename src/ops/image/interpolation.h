// Linear and cubic resizing along any axes of a tensor.
#pragma once

#include "kernels/dispatch.h"
#include "ops/copy/copying.h"
#include "ops/encoding.h"

namespace lowbit::ops {

struct InterpolatedAxis {
  /// Where each output index lies on the input's axis, in cells, and not far beyond its ends. NaN
  /// takes the fill value. Empty for an axis that stays as it is.
  std::vector<double> positions;
  /// Above 1 it widens the filter, against aliasing.
  double spread = 1;
};

struct InterpolationSpec {
  Encoding input;   ///< f32, u8 or s8; or f64, if the output is.
  Encoding output;  ///< Likewise.
  bool is_cubic = false;
  double cubic_coefficient = -0.75;
  /// Taps beyond the input's ends are dropped, where otherwise they repeat the end cells.
  bool excludes_outside = false;
  Fill fill = {};
};

/// `axes` has an entry for each axis of `input`, which must not be empty. With `m = x_scale /
/// y_scale`, an 8-bit result is `clamp(y_zp + rne(sum(m * weight * (x - x_zp))))`.
Step interpolation_step(const InterpolationSpec& spec, const Shape& input,
                        std::span<const InterpolatedAxis> axes,
                        const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
