// The sliding window of a convolution or a pool, over one to three spatial axes.
#pragma once

#include <cstdint>
#include <vector>

#include "lowbit/tensor.h"

namespace lowbit::ops {

/// Padding that makes the output `ceil(input / stride)` long; an odd cell goes to the named side.
enum class AutoPad : uint8_t { none, same_upper, same_lower };

/// One entry for each spatial axis. Empty strides and dilations mean 1; empty padding means 0.
struct Window {
  std::vector<int64_t> kernel = {};
  std::vector<int64_t> strides = {};
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> padding = {};  ///< All beginnings, then all ends.
  AutoPad auto_pad = AutoPad::none;
  bool ceil_mode = false;  ///< Keeps a last window that overhangs, if it starts before the padding.
};

/// Throws unless the window's lists agree in length and hold valid values.
void check_window(const Window& window);

/// Consecutive cells of one axis: padding, then input from the cell `first` on, then padding.
struct CellRun {
  size_t before;
  size_t inside;
  size_t after;
  int64_t first;
};

struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  /// The input cells from the first tap of one window to the last tap of the `windows`-th.
  int64_t reach(int64_t windows = 1) const {
    return (windows - 1) * stride + (kernel - 1) * dilation + 1;
  }
  /// The input cell under a tap of a window; outside `[0, input)` in the padding.
  int64_t cell(int64_t window, int64_t tap = 0) const {
    return window * stride + tap * dilation - pad_begin;
  }
  /// Whether a cell is input rather than padding.
  bool holds(int64_t index) const { return index >= 0 && index < input; }
  /// Sorts `count` cells from `start` on into padding and input.
  CellRun split(int64_t start, int64_t count) const;
};

/// A window laid over one input. Missing spatial axes are leading ones of size 1.
struct WindowGeometry {
  int64_t batch = 0;
  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;
  int64_t channels = 0;
  size_t spatial_rank = 0;

  Shape output_shape(int64_t output_channels) const;
};

/// `input` is channels-last. Throws if its rank is wrong or the window does not fit in it.
WindowGeometry resolve_window(const Window& window, const Shape& input);

}  // namespace lowbit::ops
