#include "nodes/matmul/gguf_matmul.h"

#include "graph/precision.h"
#include "nodes/matmul/product.h"

namespace lowbit::nodes {
namespace {

std::optional<Shape> gguf_product_shape(const TensorType& data, const ops::GgufLayout& layout) {
  if (!data.shape) return {};
  const bool is_free = !data.shape->empty() && data.shape->back() == kUnknown;
  return ops::matrix_output_shape(*data.shape,
                                  is_free ? kUnknown : static_cast<int64_t>(layout.columns()),
                                  static_cast<int64_t>(layout.rows()));
}

class GgufMatMul final : public Product, public QuantizesInside {
 public:
  GgufMatMul(const ops::GgufLayout& layout, ops::GgufArithmetic arithmetic)
      : Product(DType::f32), layout_(layout), arithmetic_(arithmetic) {}

  bool multiplies_integers() const override { return arithmetic_ == ops::GgufArithmetic::integers; }

  /// Absent if the node does more than a joined product can.
  std::optional<ops::JoinedProduct> as_joined(const Node& node) const {
    const Tensor* bias = node.constant(kBias);
    const bool has_plain_bias = bias ? bias->shape() == Shape{channels(node)} : !node.input(kBias);
    if (!multiplies_integers() || has_fusions() || !has_plain_bias) return {};
    return ops::JoinedProduct{{layout_, *node.constant(kWeights)},
                              bias ? std::optional(*bias) : std::nullopt};
  }

 private:
  size_t channel_axis() const override { return 0; }
  int64_t channels_of(const TensorType& /*weights*/) const override {
    return static_cast<int64_t>(layout_.rows());
  }

  std::optional<Shape> output_shape(const TensorType& data,
                                    const TensorType& /*weights*/) const override {
    return gguf_product_shape(data, layout_);
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                             ops::ProductSpec spec) const override {
    return ops::prepare_gguf_matmul({layout_, *values[kWeights]}, arithmetic_, spec);
  }

  ops::GgufLayout layout_;
  ops::GgufArithmetic arithmetic_;
};

class JoinedMatMul final : public Op, public QuantizesInside {
 public:
  explicit JoinedMatMul(std::vector<ops::JoinedProduct> products)
      : products_(std::move(products)) {}

  bool multiplies_integers() const override { return true; }

  std::vector<TensorType> infer(const Node& node) const override {
    std::vector<TensorType> types;
    types.reserve(products_.size());
    for (const ops::JoinedProduct& product : products_) {
      types.push_back({DType::f32, gguf_product_shape(node.input_type(0), product.weights.layout)});
    }
    return types;
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this, first = binder_of(ops::prepare_joined_matmul(products_))](
               std::span<const Shape> shapes) {
      Binding binding = first(shapes);
      for (const ops::JoinedProduct& product : std::span(products_).subspan(1)) {
        binding.further_shapes.push_back(
            *gguf_product_shape({DType::f32, shapes[0]}, product.weights.layout));
      }
      return binding;
    };
  }

 private:
  std::vector<ops::JoinedProduct> products_;
};

std::optional<ops::JoinedProduct> joinable(const Node& node) {
  const auto* product = node.trait<GgufMatMul>();
  return product ? product->as_joined(node) : std::nullopt;
}

}  // namespace

NewOp gguf_matmul_op(const ops::GgufLayout& layout, ops::GgufArithmetic arithmetic) {
  return make_op<GgufMatMul>(layout, arithmetic);
}

void join_with_siblings(Graph& graph, Node& node) {
  const std::optional<ops::JoinedProduct> first = joinable(node);
  if (!first) return;
  std::vector<Node*> siblings;
  std::vector<ops::JoinedProduct> products;
  for (const Use& use : node.input(0)->uses) {
    const std::optional<ops::JoinedProduct> product = joinable(*use.node);
    if (!product || !ops::can_join(first->weights.layout, product->weights.layout)) continue;
    siblings.push_back(use.node);
    products.push_back(*product);
  }
  if (siblings.size() < 2) return;
  NewOp op = named(text(node.label, " x", siblings.size()), make_op<JoinedMatMul>(products));
  const Node& joined = graph.insert(node, node.origin, std::move(op), {node.input(0)});
  for (size_t i = 0; i < siblings.size(); ++i) graph.replace(*siblings[i], joined.output(i));
}

}  // namespace lowbit::nodes
