#include "ops/conv/strips.h"
#include "graph/line_wise.h"
#include "nodes/conv/conv.h"
#include "nodes/quantize/quantize.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::nodes {
namespace {

class Strips final : public Op {
 public:
  explicit Strips(std::span<Node* const> chain) : output_(chain.back()->output().type) {
    for (Node* node : chain) {
      Binder binder =
          at_node(node->origin, [&] { return node->op->prepare(*node, *constant_values(*node)); });
      const bool is_pixel_wise = works_pixel_by_pixel(*node);
      layers_.push_back(
          {std::move(node->op), std::move(binder), node->output().type.dtype, is_pixel_wise});
    }
  }

  std::vector<TensorType> infer(const Node& /*node*/) const override { return {output_}; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, input_type = node.input_type(0).dtype](std::span<const Shape> operands) {
      std::vector<Shape> shapes(operands.begin(), operands.end());
      std::vector<ops::ChainLink> links;
      for (const Layer& layer : layers_) {
        const size_t count = &layer == &layers_.back() ? shapes.size() : 1;
        links.push_back(layer.bind(links.empty() ? input_type : links.back().output_type,
                                   std::span(shapes).first(count)));
        shapes[0] = links.back().step.output_shape;
      }
      return Binding{ops::chain_by_strips(input_type, links)};
    };
  }

 private:
  struct Layer {
    std::unique_ptr<Op> op;  // The binder refers to it.
    Binder binder;
    DType output_type;
    bool is_pixel_wise;

    ops::ChainLink bind(DType input_type, std::span<const Shape> shapes) const {
      Binding binding = binder(shapes);
      const Shape& images = shapes[0];
      // A constant may turn out to broadcast the input.
      if (!is_pixel_wise || binding.step.output_shape != images || element_count(images) == 0) {
        return {std::move(binding.step), output_type};
      }
      binding.step.rows = ops::pixel_rule(images, [this](const Shape& strip) {
        return binder({&strip, 1}).step;
      });
      const bool is_in_place = (binding.overwritable & kFirstOperand) != 0 &&
                               element_size(input_type) == element_size(output_type);
      return {std::move(binding.step), output_type, is_in_place};
    }
  };

  TensorType output_;
  std::vector<Layer> layers_;
};

}  // namespace

bool works_pixel_by_pixel(const Node& node) {
  const auto is_image = [](const TensorType& type) {
    return type.shape && type.shape->size() == 4 && !is_sub_byte(type.dtype);
  };
  const auto* lines = node.trait<LineWise>();
  if (!lines || node.outputs().size() != 1 || !is_image(node.input_type(0)) ||
      !is_image(node.output().type) || !constant_values(node)) {
    return false;
  }
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.input(i) && (node.op->need(node, i) == Need::data) != (i == 0)) return false;
  }
  const bool has_one_scale = (is_quantize(&node) || is_dequantize(&node)) && !node.input(1);
  return has_one_scale || at_node(node.origin, [&] { return lines->mixed_axes(4); }) <= 1;
}

NewOp strips_op(std::span<Node* const> chain) {
  std::string label;
  for (const Node* node : chain) label += (label.empty() ? "" : "+") + node->label;
  return {label, std::make_unique<Strips>(chain)};
}

}  // namespace lowbit::nodes
