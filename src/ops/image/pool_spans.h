// Which taps of a pool's windows lie on the input, along one axis.
#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/conv/window.h"

namespace lowbit::ops {

/// How many taps of a window lie before the cell `limit`.
inline int64_t taps_before(const WindowAxis& axis, int64_t window, int64_t limit) {
  const int64_t distance = limit - axis.cell(window);
  return distance <= 0 ? 0 : std::min(ceil_div(distance, axis.dilation), axis.kernel);
}

/// Neighbouring windows on one axis that the borders cut alike.
struct PoolSpan {
  int64_t windows;
  int64_t first_cell;
  int64_t taps;         ///< Inside the input.
  int64_t padded_taps;  ///< Inside the input or its padding.
};

/// The longest span that starts at `window`, or that window alone at a border.
inline PoolSpan span_at(const WindowAxis& axis, int64_t window) {
  const int64_t skipped = taps_before(axis, window, 0);
  const int64_t taps = taps_before(axis, window, axis.input) - skipped;
  const int64_t first_cell = taps > 0 ? axis.cell(window, skipped) : 0;
  const int64_t room = axis.input - axis.reach() - first_cell;
  return {taps == axis.kernel ? std::min(room / axis.stride + 1, axis.output - window) : 1,
          first_cell, taps, taps_before(axis, window, axis.input + axis.pad_end)};
}

}  // namespace lowbit::ops
