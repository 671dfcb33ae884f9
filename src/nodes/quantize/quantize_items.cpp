#include "nodes/quantize/quantize_items.h"

#include <algorithm>

#include "ops/quantize/dynamic_quantization.h"

namespace lowbit::nodes {
namespace {

class ItemQuantize final : public Op {
 public:
  explicit ItemQuantize(size_t axes) : axes_(axes) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32}, "the input");
    const std::optional<Shape>& shape = node.input_type(0).shape;
    const TensorType numbers = {
        DType::f32, shape ? std::optional(ops::item_scales_shape(axes_, *shape)) : std::nullopt};
    return {{DType::u8, shape}, numbers, numbers};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      return Binding{ops::item_quantize_step(axes_, shapes[0]),
                     std::vector(2, ops::item_scales_shape(axes_, shapes[0]))};
    };
  }

  size_t axes() const { return axes_; }

 private:
  size_t axes_;
};

}  // namespace

QuantizedItems quantize_items(Builder& g, Value* x, size_t axes) {
  // Looking at only the latest readers keeps the time linear.
  constexpr size_t kReadersToTry = 16;
  const Node* node = nullptr;
  for (const Use& use : std::span(x->uses).last(std::min(x->uses.size(), kReadersToTry))) {
    const auto* other = op_as<ItemQuantize>(use.node);
    if (other && other->axes() == axes) node = use.node;
  }
  if (node == nullptr) node = &g.add_node(named("QuantizeItems", make_op<ItemQuantize>(axes)), {x});
  return {&node->output(0), &node->output(1), &node->output(2)};
}

}  // namespace lowbit::nodes
