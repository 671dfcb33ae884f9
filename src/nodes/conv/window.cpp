#include "nodes/conv/conv.h"

namespace lowbit::nodes {

Ints kernel_of(const Shape& weights) {
  require(weights.size() >= 3, "the weights have shape ", weights, ", and so no spatial axes");
  return {weights.begin() + 2, weights.end()};
}

ops::TransposedWindow with_kernel(ops::TransposedWindow window, const Ints& kernel) {
  require(window.window.kernel.empty() || window.window.kernel == kernel, "kernel_shape is ",
          window.window.kernel, ", but that of the weights is ", kernel);
  window.window.kernel = kernel;
  // Some exporters list the batch and the channels too.
  Ints& sizes = window.output_sizes;
  if (sizes.size() == kernel.size() + 2) sizes.erase(sizes.begin(), sizes.begin() + 2);
  ops::check_window(window);
  return window;
}

Shape windowed_shape(const ops::Window& window, const TensorType& input, int64_t channels) {
  ops::check_window(window);
  const Shape unknown(window.kernel.size() + 2, kUnknown);
  Shape shape = input.shape.value_or(unknown);
  require(shape.size() == unknown.size(), "the input has rank ", shape.size(),
          ", but a window over ", window.kernel.size(), " spatial axes needs rank ",
          unknown.size());
  shape.front() = shape.back() = 1;
  shape = known_product(shape) == kUnknown ? unknown
                                           : ops::resolve_window(window, shape).output_shape(1);
  shape.front() = input.dimension(0);
  shape.back() = channels;
  return shape;
}

}  // namespace lowbit::nodes
