#include "nodes/matmul/row_product.h"

#include <algorithm>
#include <array>

#include "nodes/elementwise/elementwise.h"
#include "nodes/matmul/product.h"
#include "nodes/matmul/product_numbers.h"
#include "ops/chain.h"

namespace lowbit::nodes {

std::vector<TensorType> RowProduct::infer(const Node& node) const {
  std::optional<Shape> shape = node.input_type(kData).shape;
  if (!shape) return {{output_}};
  require(!shape->empty() && (shape->back() == depth_ || shape->back() == kUnknown),
          "the input has shape ", *shape, ", but the weights expect its last axis to be ", depth_);
  shape->back() = channels_;
  if (!node.input(kResidual)) return {{output_, shape}};
  return {{output_, broadcast_known(shape, node.input_type(kResidual).shape)}};
}

Need RowProduct::need(const Node& /*node*/, size_t input) const {
  return input <= kResidual ? Need::data : Need::value;
}

bool RowProduct::absorb_clamp(const Node& node, ops::Bounds bounds) {
  ops::Bounds& last = node.input(kResidual) ? sum_bounds_ : bounds_;
  last = compose(last, bounds);
  return true;
}

bool RowProduct::absorb_bias(Node& node, Value& bias) {
  if (node.input(kBias) || node.input(kResidual) || !is_unbounded(bounds_) ||
      !is_channel_vector(bias.type, node.output().type, channels_)) {
    return false;
  }
  node.set_input(kBias, &bias);
  return true;
}

bool RowProduct::absorb_residual(Node& node, const Node& sum, size_t addend, ops::Bounds bounds) {
  if (node.input(kResidual) || !may_be_equal(node.output().type, sum.input_type(addend))) {
    return false;
  }
  node.set_input(kResidual, sum.input(addend));
  sum_bounds_ = bounds;
  return true;
}

Binder RowProduct::prepare(const Node& node, const Values& values) const {
  ops::Epilogue epilogue = {.bounds = bounds_, .sum_bounds = sum_bounds_};
  if (values[kBias]) epilogue.bias = per_channel(*values[kBias], channels_, "bias");
  const std::shared_ptr packed = pack(node, values, epilogue);
  if (!node.input(kResidual)) return binder_of(packed);
  return [this, packed](std::span<const Shape> shapes) {
    const size_t residual = shapes.size() - 1;
    const Shape& data = shapes[kData];
    const Shape& addend = shapes[residual];
    if (!data.empty() && addend.size() == data.size() && addend.back() == channels_ &&
        std::equal(data.begin(), data.end() - 1, addend.begin())) {
      return Binding{.step = packed->reshape(shapes), .overwritable = 1U << residual};
    }
    // Free sizes turned out to broadcast, which the output stage cannot do.
    const ops::Step product = packed->reshape(shapes.first(residual));
    const std::array addends = {product.output_shape, addend};
    const ops::Step sum =
        owning_step(prepare_add({{output_}, {output_}, {output_}, sum_bounds_}), addends);
    return Binding{ops::chain_steps(product, residual, output_, sum)};
  };
}

}  // namespace lowbit::nodes
