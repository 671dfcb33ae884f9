// A product with constant weights is a convolution of one-pixel images with a kernel of one tap.
#include "ops/matmul/matmul.h"

#include "tensor/shape.h"
#include "tensor/watch.h"

namespace lowbit::ops {
namespace {

// A view of the matrix as [outputs, 1, depth]. Reshaping would copy one that is transposed.
Tensor with_one_tap(const Tensor& matrix) {
  return TensorAccess::view_as(matrix, matrix.dtype(), {matrix.shape()[0], 1, matrix.shape()[1]},
                               {matrix.strides()[0], 0, matrix.strides()[1]});
}

class PreparedMatMul final : public PreparedProduct {
 public:
  PreparedMatMul(const Tensor& weights, int64_t groups, const ProductSpec& spec,
                 const kernels::Table& table)
      : PreparedProduct(static_cast<size_t>(weights.shape()[1]),
                        static_cast<size_t>(weights.shape()[0]), spec),
        weight_shape_(weights.shape()),
        columns_(checked_mul(weights.shape()[1], groups)),
        convolution_(prepare_convolution(with_one_tap(weights), {.groups = groups, .product = spec},
                                         table)) {}

  Shape output_shape(const Shape& data) const override {
    return matrix_output_shape(data, columns_, weight_shape_[0]);
  }

  Tensor unpack() const override { return convolution_->unpack().reshape(weight_shape_); }

 private:
  Step plan(std::span<const Shape> /*inputs*/, const Shape& output) const override {
    const Shape images = {static_cast<int64_t>(rows_of(output)), 1, columns_};
    return convolution_->reshape({&images, 1});
  }

  Shape weight_shape_;
  int64_t columns_;  // Of the data, in all groups.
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
