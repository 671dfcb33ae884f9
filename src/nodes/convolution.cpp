// Conv, ConvInteger and QLinearConv, channels-last. The weights keep ONNX's layout.
#include <algorithm>

#include "graph/padding.h"
#include "graph/rows.h"
#include "nodes/checks.h"
#include "nodes/plain_convolution.h"
#include "nodes/product.h"
#include "nodes/product_numbers.h"
#include "nodes/transpose.h"
#include "nodes/window.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"

namespace lowbit::nodes {
namespace {

bool all_equal(const Ints& values, int64_t value) {
  return std::count(values.begin(), values.end(), value) == std::ssize(values);
}

class Convolution final : public Product,
                          public MapsChannels,
                          public AbsorbsPadding,
                          public WorksByRows {
 public:
  Convolution(Attributes& attributes, DType output)
      : Product(output),
        window_(read_window(attributes)),
        groups_(attributes.integer("group", 1)) {}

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

  bool absorb_padding(const Node& node, const Ints& padding) override {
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

  std::optional<size_t> row_weight_bytes(const Node& node) const override {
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

  Tensor arrange(const Tensor& weights) const override {
    const size_t rank = 2 + kernel_of(weights.shape()).size();
    return weights.permute(inverse_order(channels_first_order(rank)));
  }

  std::unique_ptr<ops::PreparedProduct> pack(const Tensor& arranged,
                                             const ops::ProductSpec& spec) const override {
    return ops::prepare_convolution(arranged, {window_, groups_, spec, image_size_});
  }

  ops::Window window_;
  int64_t groups_;
  Shape image_size_;
};

void add_convolution(Import& import, std::vector<Value*> inputs, DType output) {
  inputs[Product::kData] = to_channels_last(import, inputs[Product::kData]);
  Value* result = import.add(import.make<Convolution>(import.attributes, output), inputs);
  import.set_output(0, to_channels_first(import, result));
}

}  // namespace

void import_conv(Import& import) {
  Value* data = import.input(0);
  check_floats(data, "the input");
  check_same_type(data, import.input(1), "the weights");
  check_same_type(data, import.optional_input(2), "the bias");
  if (data->type.dtype == DType::f64) return import_plain_convolution(import, false);
  add_convolution(import, {data, import.input(1), import.optional_input(2)}, data->type.dtype);
}

void import_conv_integer(Import& import) {
  add_convolution(import,
                  integer_product_inputs(import.input(0), import.input(1), import.optional_input(2),
                                         import.optional_input(3)),
                  DType::s32);
}

void import_qlinear_conv(Import& import) {
  std::vector<Value*> inputs = qlinear_product_inputs(import, 6);
  inputs[Product::kBias] = import.optional_input(8);
  check_type(inputs[Product::kBias], {DType::s32}, "the bias");
  add_convolution(import, std::move(inputs), import.input(7)->type.dtype);
}

}  // namespace lowbit::nodes
