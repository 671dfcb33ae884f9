#include <algorithm>

#include "nodes/conv/conv.h"
#include "nodes/copy/copy.h"
#include "nodes/matmul/product_numbers.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"

namespace lowbit::nodes {
namespace {

bool all_equal(const Ints& values, int64_t value) {
  return std::count(values.begin(), values.end(), value) == std::ssize(values);
}

class Convolution final : public Product, public MapsChannels {
 public:
  Convolution(ops::Window window, int64_t groups, DType output)
      : Product(output), window_(std::move(window)), groups_(groups) {}

  void simplify(Node& node) override {
    Product::simplify(node);
    const std::optional<Shape>& shape = node.output().type.shape;
    if (shape && shape->size() > 2) image_size_.assign(shape->begin() + 1, shape->end() - 1);
  }

  // A depthwise convolution with one tap only scales each channel.
  std::optional<ChannelMap> channel_map(const Node& node) const override {
    const Tensor* weights = node.constant(kWeights);
    const Tensor* bias = node.constant(kBias);
    if (!weights || !is_float(weights->dtype()) || (node.input(kBias) && !bias) || has_fusions() ||
        weights->size() != groups_ || channels(node) != groups_ ||
        node.input_type(kData).dimension(-1) != groups_ || !all_equal(window_.strides, 1) ||
        !all_equal(window_.padding, 0)) {
      return {};
    }
    const Tensor shift = bias ? *bias : ops::filled(DType::f32, {}, 0);
    return ChannelMap{{.scale = ops::elements_as<float>(*weights),
                       .shift = ops::elements_as<float>(per_channel(shift, groups_, "bias"))},
                      kData};
  }

  bool absorb_padding(const Node& node, const Ints& padding) {
    const size_t rank = padding.size() / 2;
    const bool knows_zero = node.input_encoding(kData) || is_float(node.input_type(kData).dtype);
    if (!knows_zero || rank < 3 || window_.auto_pad != ops::AutoPad::none) return false;
    Ints sums = window_.padding.empty() ? Ints(2 * (rank - 2)) : window_.padding;
    if (sums.size() != 2 * (rank - 2)) return false;
    auto sum = sums.begin();
    for (size_t i = 0; i < padding.size(); ++i) {
      const bool is_spatial = i % rank != 0 && i % rank != rank - 1;
      if (is_spatial ? padding[i] < 0 || *sum < 0 : padding[i] != 0) return false;
      if (!is_spatial) continue;
      *sum = checked_add(*sum, padding[i]);
      ++sum;
    }
    window_.padding = std::move(sums);
    return true;
  }

  std::optional<size_t> row_weight_bytes(const Node& node) const {
    const Tensor* weights = node.constant(kWeights);
    if (!weights || weights->shape().size() != 4 || node.input(kDataZeroPoint)) return {};
    return storage_size(is_float(weights->dtype()) ? DType::f32 : DType::s8, weights->size());
  }

 private:
  size_t channel_axis() const override { return 0; }

  std::optional<Shape> output_shape(const TensorType& data,
                                    const TensorType& weights) const override {
    ops::Window window = window_;
    if (weights.shape) {
      const Ints kernel = kernel_of(*weights.shape);
      if (known_product(kernel) != kUnknown) {
        require(window.kernel.empty() || window.kernel == kernel, "kernel_shape is ", window.kernel,
                ", but the weights have shape ", *weights.shape);
        window.kernel = kernel;
      }
    }
    if (!window.kernel.empty()) return windowed_shape(window, data, weights.dimension(0));
    return data.shape ? std::optional(Shape(data.shape->size(), kUnknown)) : std::nullopt;
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                             ops::ProductSpec spec) const override {
    const Tensor& weights = *values[kWeights];
    const AxisOrder order = inverse_order(channels_first_order(weights.shape().size()));
    return ops::prepare_convolution(weights.permute(order), {window_, groups_, spec, image_size_});
  }

  ops::Window window_;
  int64_t groups_;
  Shape image_size_;
};

}  // namespace

NewOp convolution_op(ops::Window window, int64_t groups, DType output) {
  return make_op<Convolution>(std::move(window), groups, output);
}

bool absorb_padding(const Node& node, const Ints& padding) {
  auto* convolution = op_as<Convolution>(&node);
  return convolution && convolution->absorb_padding(node, padding);
}

std::optional<size_t> strip_weight_bytes(const Node& node) {
  const auto* convolution = op_as<Convolution>(&node);
  return convolution && constant_values(node) ? convolution->row_weight_bytes(node) : std::nullopt;
}

}  // namespace lowbit::nodes
