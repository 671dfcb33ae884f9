#include "ops/conv/strips.h"
#include "nodes/conv/conv.h"

namespace lowbit::nodes {
namespace {

class Strips final : public Op {
 public:
  explicit Strips(std::span<Node* const> chain) : output_(chain.back()->output().type) {
    for (Node* node : chain) {
      Binder binder =
          at_node(node->origin, [&] { return node->op->prepare(*node, *constant_values(*node)); });
      layers_.push_back({std::move(node->op), std::move(binder), node->output().type.dtype});
    }
  }

  std::vector<TensorType> infer(const Node& /*node*/) const override { return {output_}; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, input_type = node.input_type(0).dtype](std::span<const Shape> operands) {
      std::vector<Shape> shapes(operands.begin(), operands.end());
      std::vector<ops::ChainLink> links;
      for (const Layer& layer : layers_) {
        const size_t count = &layer == &layers_.back() ? shapes.size() : 1;
        links.push_back({layer.binder(std::span(shapes).first(count)).step, layer.output_type});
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
  };

  TensorType output_;
  std::vector<Layer> layers_;
};

}  // namespace

NewOp strips_op(std::span<Node* const> chain) {
  std::string label;
  for (const Node* node : chain) label += (label.empty() ? "" : "+") + node->label;
  return {label, std::make_unique<Strips>(chain)};
}

}  // namespace lowbit::nodes
