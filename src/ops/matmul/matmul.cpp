// A product with constant weights is a convolution of one-pixel images with a kernel of one tap.
#include "ops/matmul/matmul.h"

#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

class PreparedMatMul final : public PreparedProduct {
 public:
  PreparedMatMul(const Tensor& weights, int64_t groups, const ProductSpec& spec,
                 const kernels::Table& table)
      : outputs_(weights.shape()[0]),
        group_depth_(weights.shape()[1]),
        depth_(checked_mul(group_depth_, groups)),
        has_residual_(spec.residual.has_value()),
        convolution_(prepare_convolution(weights.int_repr().reshape({outputs_, 1, group_depth_}),
                                         {.groups = groups, .product = spec}, table)) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const Shape& input = inputs[0];
    require(!input.empty() && input.back() == depth_, "the input has shape ", input,
            ", but the weights expect its last axis to be ", depth_);
    Shape output = input;
    output.back() = outputs_;
    if (has_residual_) {
      require(inputs[1] == output, "the residual has shape ", inputs[1], ", but the output ",
              output);
    }
    const int64_t rows = element_count(std::span(input).first(input.size() - 1));
    const std::vector<Shape> images = {{rows, 1, depth_}, {rows, 1, outputs_}};
    Step step = convolution_->reshape(images);
    step.output_shape = std::move(output);
    return step;
  }

  Tensor unpack() const override {
    return convolution_->unpack().reshape({outputs_, group_depth_});
  }

 private:
  int64_t outputs_;
  int64_t group_depth_;
  int64_t depth_;
  bool has_residual_;
  std::unique_ptr<PreparedProduct> convolution_;
};

}  // namespace

std::unique_ptr<PreparedProduct> prepare_matmul(const Tensor& weights, const ProductSpec& spec,
                                                const kernels::Table& table) {
  return prepare_grouped_matmul(weights, 1, spec, table);
}

std::unique_ptr<PreparedProduct> prepare_grouped_matmul(const Tensor& weights, int64_t groups,
                                                        const ProductSpec& spec,
                                                        const kernels::Table& table) {
  require(weights.rank() == 2, "the weights have shape ", weights.shape(),
          ", but must be a matrix");
  return std::make_unique<PreparedMatMul>(weights, groups, spec, table);
}

}  // namespace lowbit::ops
