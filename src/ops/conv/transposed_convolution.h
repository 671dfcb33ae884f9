// Transposed convolution over one to three spatial axes, channels-last.
#pragma once

#include "ops/conv/convolution.h"

namespace lowbit::ops {

/// The padding of `window` crops the output. The lists may be empty.
struct TransposedWindow {
  Window window;
  std::vector<int64_t> output_padding = {};
  std::vector<int64_t> output_sizes = {};  ///< Overrides the padding.
};

/// Throws unless the lists agree in length and hold valid values.
void check_window(const TransposedWindow& window);

/// The part of one axis of the full result that is the output. It may reach past the result's end.
struct CroppedAxis {
  int64_t first;
  int64_t size;
};

CroppedAxis crop_axis(const TransposedWindow& window, size_t axis, int64_t input);

/// `weights` is [output channels, kernel..., input channels of a group]. `product` has no residual.
std::unique_ptr<PreparedProduct> prepare_transposed_convolution(
    const Tensor& weights, const TransposedWindow& window, int64_t groups,
    const ProductSpec& product, const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
