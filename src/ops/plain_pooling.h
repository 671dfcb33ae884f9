// The pools that have no kernel, as plain loops over channels-last f64.
#pragma once

#include "ops/step.h"
#include "ops/window.h"

namespace lowbit::ops {

enum class PlainPool : uint8_t {
  max,
  /// Where the first maximum lies in the flattened channels-first input, as s64.
  index,
  /// The same with the spatial axes in reverse order.
  reversed_index,
  average,
  average_with_padding,
  norm,
};

constexpr bool gives_indices(PlainPool function) {
  return function == PlainPool::index || function == PlainPool::reversed_index;
}

/// `power` is that of the norm. Maxima and averages treat padding and NaN as in ops/pooling.h; the
/// index of a window that covers only padding is -1.
Step plain_pool_step(PlainPool function, const WindowGeometry& geometry, double power);

}  // namespace lowbit::ops
