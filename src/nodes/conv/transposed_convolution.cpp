#include "ops/conv/transposed_convolution.h"
#include "nodes/conv/conv.h"
#include "ops/copy/movement.h"
#include "ops/copy/transpose.h"
#include "ops/packing_memo.h"

namespace lowbit::nodes {
namespace {

class TransposedConvolution final : public Product {
 public:
  TransposedConvolution(ops::TransposedWindow window, int64_t groups)
      : Product(DType::f32), window_(std::move(window)), groups_(groups) {
    require(groups_ >= 1, "the group count is ", groups_, ", but must be at least 1");
  }

  // The weights' parameters run along the channels of a group, so every group has the same.
  bool adopt_integers(Graph& graph, Node& node) override {
    if (!Product::adopt_integers(graph, node)) return false;
    for (const size_t input : {kWeightScale, kWeightZeroPoint}) {
      const Tensor* list = node.constant(input);
      if (!list || list->size() == 1) continue;
      node.set_input(input, graph.add_constant(ops::repeat_vector(*list, groups_)));
    }
    return true;
  }

  bool absorb_residual(Node& /*node*/, const Node& /*sum*/, size_t /*addend*/,
                       ops::Bounds /*bounds*/) override {
    return false;
  }

 private:
  size_t channel_axis() const override { return 1; }

  int64_t channels_of(const TensorType& weights) const override {
    return known_product(Ints{weights.dimension(1), groups_});
  }

  Ints checked_kernel(const Shape& shape) const {
    Ints kernel = kernel_of(shape);
    require(shape[0] == kUnknown || shape[0] % groups_ == 0, groups_, " groups do not divide the ",
            shape[0], " input channels");
    return kernel;
  }

  std::optional<Shape> output_shape(const TensorType& data,
                                    const TensorType& weights) const override {
    if (!weights.shape) return {};
    const Ints kernel = checked_kernel(*weights.shape);
    Shape shape(weights.shape->size(), kUnknown);
    require(!data.shape || data.has_rank(shape.size()), "the input and the weights differ in rank");
    shape.front() = data.dimension(0);
    shape.back() = channels_of(weights);
    if (known_product(kernel) == kUnknown) return shape;
    const ops::TransposedWindow window = with_kernel(window_, kernel);
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const int64_t size = data.dimension(static_cast<int64_t>(axis) + 1);
      if (size != kUnknown) shape[axis + 1] = ops::crop_axis(window, axis, size).size;
    }
    return shape;
  }

  // As [output channels, kernel..., input channels of a group].
  Tensor arrange(const Tensor& weights) const {
    const Shape& shape = weights.shape();
    const int64_t taps = element_count(checked_kernel(shape));
    const int64_t inputs = shape[0] / groups_;
    Shape arranged(shape.begin() + 1, shape.end());
    arranged[0] = checked_mul(groups_, shape[1]);
    arranged.push_back(inputs);
    const Tensor grouped = weights.reshape({groups_, inputs, shape[1] * taps}).permute({0, 2, 1});
    const auto copy = [&] { return ops::row_major(grouped, calling_thread()); };
    return ops::memoized({grouped}, "row-major", copy).reshape(arranged);
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                             ops::ProductSpec spec) const override {
    const Tensor arranged = arrange(*values[kWeights]);
    const Ints kernel(arranged.shape().begin() + 1, arranged.shape().end() - 1);
    return ops::prepare_transposed_convolution(arranged, with_kernel(window_, kernel), groups_,
                                               spec);
  }

  ops::TransposedWindow window_;
  int64_t groups_;
};

}  // namespace

NewOp transposed_convolution_op(ops::TransposedWindow window, int64_t groups) {
  return make_op<TransposedConvolution>(std::move(window), groups);
}

}  // namespace lowbit::nodes
