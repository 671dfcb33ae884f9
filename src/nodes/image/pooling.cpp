#include <algorithm>

#include "base/arithmetic.h"
#include "nodes/conv/conv.h"
#include "nodes/image/image.h"
#include "ops/image/pooling.h"

namespace lowbit::nodes {
namespace {

class Pool : public Op {
 public:
  explicit Pool(ops::Window window) : window_(std::move(window)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& input = node.input_type(0);
    return {{input.dtype, windowed_shape(window_, input, input.dimension(-1))}};
  }

 protected:
  ops::Window window_;
};

// Whether a window might lie in the padding, or step over the whole input.
bool may_miss_input(const ops::Window& window, const TensorType& input) {
  const size_t rank = window.kernel.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t padding =
        window.padding.empty() ? 0 : std::max(window.padding[axis], window.padding[rank + axis]);
    if (padding == 0 && window.auto_pad == ops::AutoPad::none) continue;
    const int64_t dilation = window.dilations.empty() ? 1 : window.dilations[axis];
    const int64_t size = input.dimension(static_cast<int64_t>(axis) + 1);
    if (ceil_div(padding, dilation) >= window.kernel[axis]) return true;
    if (size == kUnknown ? dilation > 1 : size < dilation) return true;
  }
  return false;
}

class MaxPool final : public Pool, public MovesData {
 public:
  using Pool::Pool;

  // A window that covers only padding gives a value that is not from the input.
  size_t moved_inputs(const Node& node) const override {
    return may_miss_input(window_, node.input_type(0)) ? 0 : 1;
  }
  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(ops::prepare_max_pool({window_, node.writes().type}));
  }
};

class AveragePool final : public Pool, public HasIntegerForm {
 public:
  AveragePool(ops::Window window, bool count_include_pad)
      : Pool(std::move(window)), count_include_pad_(count_include_pad) {}

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(
        ops::prepare_average_pool({window_, node.reads(0), node.writes(), count_include_pad_}));
  }

 private:
  bool count_include_pad_;
};

}  // namespace

NewOp max_pool_op(ops::Window window) { return make_op<MaxPool>(std::move(window)); }
NewOp average_pool_op(ops::Window window, bool count_include_pad) {
  return make_op<AveragePool>(std::move(window), count_include_pad);
}

}  // namespace lowbit::nodes
