// Convolution over one to three spatial axes, channels-last.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/conv/window.h"
#include "ops/matmul/product.h"

namespace lowbit::ops {

struct ConvolutionSpec {
  Window window = {};  ///< An empty kernel is taken from the weights.
  int64_t groups = 1;
  ProductSpec product;
  /// The output's spatial sizes, where known; negative where not. A hint for choosing an algorithm.
  Shape image_size = {};
};

/// `weights` is [output channels, kernel..., input channels of a group] with any strides, so a
/// permuted view costs no copy; it is not needed afterwards. The step takes images of
/// [batch, spatial..., channels].
std::unique_ptr<PreparedProduct> prepare_convolution(
    const Tensor& weights, const ConvolutionSpec& spec,
    const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
