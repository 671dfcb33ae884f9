// Convolutions of [batch, spatial..., channels], and the shape rule that pools share with them.
#pragma once

#include "nodes/matmul/product.h"
#include "ops/conv/transposed_convolution.h"

namespace lowbit::nodes {

/// The inputs are those of `Product`. The weights are [outputs, inputs of a group, kernel...].
NewOp convolution_op(ops::Window window, int64_t groups, DType output);
/// Likewise, with weights of [inputs, outputs of a group, kernel...].
NewOp transposed_convolution_op(ops::TransposedWindow window, int64_t groups);

/// If `node` is a convolution that can, has it add these cells before and after each axis.
bool absorb_padding(const Node& node, const Ints& padding);

/// The bytes of its weights, if `node` is a convolution that can compute a strip of rows alone.
std::optional<size_t> strip_weight_bytes(const Node& node);
/// Whether `node` reads only channels-last images, and treats each pixel alone.
bool works_pixel_by_pixel(const Node& node);
/// The operator for a chain of such nodes. It prepares them at once, and takes their operators
/// away. Its inputs are the first node's image and the last one's residual.
NewOp strips_op(std::span<Node* const> chain);

/// The spatial sizes of such weights. Throws if there are none.
Ints kernel_of(const Shape& weights);

/// The window with the kernel of the weights. Throws if they do not fit.
ops::TransposedWindow with_kernel(ops::TransposedWindow window, const Ints& kernel);

/// The channels-last output for an input that is known in part.
Shape windowed_shape(const ops::Window& window, const TensorType& input, int64_t channels);

}  // namespace lowbit::nodes
