// The pools that have no kernel, as fallback loops over channels-last f64.
#pragma once

#include "ops/conv/window.h"
#include "ops/step.h"

namespace lowbit::ops {

enum class FallbackPool : uint8_t {
  max,
  /// Where the first maximum lies in the flattened channels-first input, as s64.
  index,
  /// The same with the spatial axes in reverse order.
  reversed_index,
  average,
  average_with_padding,
  norm,
};

constexpr bool gives_indices(FallbackPool function) {
  return function == FallbackPool::index || function == FallbackPool::reversed_index;
}

/// `power` is that of the norm. Maxima and averages treat padding and NaN as in
/// ops/image/pooling.h; the index of a window that covers only padding is -1.
Step fallback_pool_step(FallbackPool function, const WindowGeometry& geometry, double power);

}  // namespace lowbit::ops
