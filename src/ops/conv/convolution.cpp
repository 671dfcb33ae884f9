#include "ops/conv/convolution.h"

#include "base/float_mode.h"
#include "ops/conv/algorithm.h"
#include "ops/conv/strips.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

Window window_for(const Tensor& weights, Window window) {
  const Shape& shape = weights.shape();
  require(shape.size() >= 3, "the weights have shape ", shape,
          ", but need output channels, a kernel and input channels");
  const Shape kernel(shape.begin() + 1, shape.end() - 1);
  require(window.kernel.empty() || window.kernel == kernel, "the kernel is given as ",
          window.kernel, ", but that of the weights is ", kernel);
  window.kernel = kernel;
  check_window(window);
  return window;
}

FilterShape filter_shape(const Tensor& weights, const Window& window, int64_t groups) {
  const int64_t outputs = weights.shape().front();
  require(groups >= 1, "the group count is ", groups, ", but must be at least 1");
  require(outputs % groups == 0, groups, " groups do not divide the ", outputs, " output channels");
  return {static_cast<size_t>(groups), static_cast<size_t>(outputs / groups),
          static_cast<size_t>(element_count(window.kernel)),
          static_cast<size_t>(weights.shape().back())};
}

std::unique_ptr<ConvolutionAlgorithm> choose_algorithm(const Layer& layer, const Tensor& filters) {
  if (!layer.arithmetic.needs_wide_sums() && layer.shape.groups > 1 && filters.size() > 0) {
    for (const auto make : {make_joined_groups_algorithm, make_grouped_winograd_algorithm,
                            make_grouped_algorithm, make_float_grouped_algorithm,
                            make_interleaved_depthwise_algorithm, make_depthwise_algorithm}) {
      if (auto algorithm = make(layer, filters)) return algorithm;
    }
  }
  for (const auto make : {make_float_winograd_algorithm, make_integer_winograd_algorithm}) {
    if (auto algorithm = make(layer, filters)) return algorithm;
  }
  return make_gemm_algorithm(layer, layer.shape, filters);
}

class PreparedConvolution final : public PreparedProduct {
 public:
  PreparedConvolution(const Tensor& filters, DType weight_type, const Window& window,
                      const FilterShape& shape, const std::vector<int32_t>& zero_points,
                      const ConvolutionSpec& spec, const kernels::Table& table)
      : PreparedProduct(shape.depth(), shape.outputs(), spec.product),
        weight_shape_(filters.shape()),
        weight_type_(weight_type),
        layer_{window,
               shape,
               {spec.product, shape, zero_points, sum_filters(filters, zero_points), table},
               table,
               spec.product.residual.has_value(),
               spec.image_size},
        algorithm_(choose_algorithm(layer_, filters)) {}

  Shape output_shape(const Shape& data) const override {
    const WindowGeometry geometry = resolve_window(layer_.window, data);
    check_channels(geometry.channels);
    return geometry.output_shape(weight_shape_.front());
  }

  Tensor unpack() const override {
    return from_plain_filters(algorithm_->unpack(), weight_type_).reshape(weight_shape_);
  }

 private:
  Step plan(std::span<const Shape> inputs, const Shape& /*output*/) const override {
    const WindowGeometry geometry = resolve_window(layer_.window, inputs[0]);
    Step step = algorithm_->reshape(geometry);
    if (geometry.spatial_rank == 2) step.rows = row_rule(geometry);
    step.kernel += text("/", layer_.table.isa);
    return step;
  }

  std::shared_ptr<const RowRule> row_rule(const WindowGeometry& geometry) const {
    return std::make_shared<RowRule>(
        RowRule{geometry, algorithm_->row_granule(),
                [this](const WindowGeometry& strip) { return algorithm_->reshape(strip); }});
  }

  void check_channels(int64_t channels) const {
    const FilterShape& shape = layer_.shape;
    const size_t expected = checked_mul(shape.groups, shape.group_inputs);
    if (static_cast<size_t>(channels) == expected) return;
    fail(
        ErrorCode::invalid_argument, "the input has ", channels,
        " channels, but the weights expect ", expected,
        shape.groups > 1 ? text(" (", shape.group_inputs, " per group x ", shape.groups, ")") : "");
  }

  Shape weight_shape_;
  DType weight_type_;
  Layer layer_;
  std::unique_ptr<ConvolutionAlgorithm> algorithm_;
};

}  // namespace

std::unique_ptr<PreparedProduct> prepare_convolution(const Tensor& weights,
                                                     const ConvolutionSpec& spec,
                                                     const kernels::Table& table) {
  const DefaultFloatMode mode;
  const Window window = window_for(weights, spec.window);
  const FilterShape shape = filter_shape(weights, window, spec.groups);
  check_product(spec.product, weights.dtype(), shape);
  return std::make_unique<PreparedConvolution>(
      filters_to_pack(weights, shape), weights.dtype(), window, shape,
      plain_zero_points(spec.product, weights.dtype(), shape), spec, table);
}

}  // namespace lowbit::ops
