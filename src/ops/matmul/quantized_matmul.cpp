#include "ops/matmul/quantized_matmul.h"

#include <algorithm>

#include "kernels/block_product/block_product.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "ops/matmul/arithmetic.h"
#include "ops/matmul/block_matmul.h"
#include "ops/matmul/dynamic_matmul.h"
#include "ops/matmul/matmul.h"
#include "ops/matmul/per_call_matmul.h"
#include "tensor/packed.h"

namespace lowbit::ops {
namespace {

// A matrix of `shape` in `type`, from as many values, or from one for all.
template <typename T>
Tensor parameter_matrix(std::span<const T> values, DType type, const Shape& shape) {
  const Strides strides = values.size() == 1 ? Strides{0, 0} : Strides{};
  const Tensor view = Tensor::wrap(const_cast<T*>(values.data()), dtype_of<T>(), shape, strides);
  return cast_to(view, type);
}

QuantizedMatrix matrix_of(const Tensor& weights, const QuantizedMatMulSpec& spec) {
  const int64_t depth = weights.shape()[1];
  QuantizedMatrix matrix = {weights, depth, 1,
                            spec.blocks ? spec.blocks->block_size() : std::max<int64_t>(depth, 1)};
  const Shape tiles = matrix.tiles();
  const DType zero_type = unpacked_type(weights.dtype());
  if (spec.blocks) {
    matrix.scales = parameter_matrix(spec.blocks->scales(), DType::f32, tiles);
    matrix.zero_points = parameter_matrix(spec.blocks->zero_points(), zero_type, tiles);
  } else {
    matrix.scales = parameter_matrix<float>(spec.product.weight_scales, DType::f32, tiles);
    matrix.zero_points =
        parameter_matrix<int32_t>(spec.product.weight_zero_points, zero_type, tiles);
  }
  return matrix;
}

// What the products that leave float sums need. Their own checks would speak of float weights.
void check_float_sums(const Tensor& weights, const QuantizedMatMulSpec& spec) {
  const ProductSpec& product = spec.product;
  const char* const cause = spec.blocks ? "weights in blocks" : "float input and integer weights";
  if (spec.groups != 1) {
    fail(ErrorCode::unsupported, "there are ", spec.groups, " groups, but ", cause,
         " allow only 1");
  }
  require(is_vector_float(product.output.type), "the output is ", product.output.type, ", but ",
          cause, " need f32 or f16");
  const FilterShape shape = {1, static_cast<size_t>(weights.shape()[0]), 1,
                             static_cast<size_t>(weights.shape()[1])};
  check_product({.output = product.output, .bias = product.bias}, DType::f32, shape);
  check_weight_parameters(product, weights.dtype(), shape);
}

}  // namespace

std::unique_ptr<PreparedProduct> prepare_quantized_matmul(const Tensor& weights,
                                                          const QuantizedMatMulSpec& spec,
                                                          const kernels::Table& table) {
  ProductSpec product = spec.product;
  const bool has_floats = is_vector_float(product.input.type);
  require(has_floats || is_8_bit(product.input.type), "the input is ", product.input.type,
          ", but must be f32, f16, u8 or s8");
  if (spec.scale_per_call) product.input = {product.input.type};
  const bool fits_32_bits =
      weights.shape()[1] <= int64_t{kernels::kLongestIntegerBlock} / (has_floats ? 1 : 2);
  const bool can_stay_packed = spec.scale_per_call && is_sub_byte(weights.dtype()) &&
                               fits_32_bits && spec.groups == 1 &&
                               is_vector_float(product.output.type) &&
                               (!product.bias || product.bias->dtype() != DType::s32);
  if (!has_floats && !spec.blocks && !can_stay_packed) {
    for (const int32_t zero_point : product.weight_zero_points) {
      check_encoding({weights.dtype(), 1.0F, zero_point}, "the weights");
    }
    const Tensor bytes = cast_to(weights, unpacked_type(weights.dtype()));
    return spec.scale_per_call ? prepare_per_call_matmul(bytes, spec.groups, product, table)
                               : prepare_grouped_matmul(bytes, spec.groups, product, table);
  }
  check_float_sums(weights, spec);
  const bool takes_floats = has_floats && !spec.quantizes_input;
  if (!takes_floats && !spec.blocks && is_8_bit(weights.dtype()) && fits_32_bits &&
      product.input.type == DType::f32 && product.output.type == DType::f32) {
    return prepare_row_quantizing_matmul(weights, product, table);
  }
  return prepare_block_matmul(matrix_of(weights, spec),
                              takes_floats ? BlockArithmetic::floats : BlockArithmetic::integers,
                              product, table);
}

}  // namespace lowbit::ops
