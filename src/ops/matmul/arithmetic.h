// The constants that turn an algorithm's raw products into a ProductSpec's result.
//
// Integer kernels see u8 input (s8 is raised by 128) and s8 weights, and compute
// `initial + sum(x * (w - w_zp))` modulo 2^32, where `initial = bias - x_zp * sum(w - w_zp)`.
// Wrap-around on the way is harmless if the true result fits 32 bits. The filters' magnitudes prove
// that for almost every layer; the others take a wider path.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/output_stage/output_stage.h"
#include "kernels/table.h"
#include "ops/matmul/filters.h"
#include "ops/matmul/product.h"

namespace lowbit::ops {

/// Throws unless the types and parameters of `spec` suit each other and these weights.
void check_product(const ProductSpec& spec, DType weight_type, const FilterShape& shape);

/// The part of that for the scales and zero points of integer weights.
void check_weight_parameters(const ProductSpec& spec, DType weight_type, const FilterShape& shape);

class ProductArithmetic {
 public:
  ProductArithmetic(const ProductSpec& spec, const FilterShape& shape,
                    std::vector<int32_t> zero_points, const std::vector<FilterSums>& filter_sums,
                    const kernels::Table& table);
  ProductArithmetic(const ProductArithmetic&) = delete;
  ProductArithmetic& operator=(const ProductArithmetic&) = delete;

  DType input_type() const { return input_type_; }
  bool is_integer() const { return input_type_ == DType::u8 || input_type_ == DType::s8; }
  /// The byte that fills padding, in the kernels' type.
  uint8_t padding_byte() const { return padding_byte_; }
  /// What `initial` takes as `x_zp`.
  int32_t input_zero_point() const { return input_zero_point_; }
  const std::vector<int32_t>& weight_zero_points() const { return zero_points_; }
  bool has_weight_zero_points() const { return has_weight_zero_points_; }

  /// Whether sums must be gathered in 64 bits, from `wide_initial_sums`, and be rounded to f32.
  bool needs_wide_sums() const { return stage_.sums_are_rounded; }
  const int64_t* wide_initial_sums() const { return wide_initial_sums_.data(); }
  /// Zeros for floats and for wide sums.
  const int32_t* initial_sums() const { return initial_sums_.data(); }

  /// The output stage of a run with this residual, which may be null.
  const kernels::OutputStage& stage(const void* residual) const {
    return residual != nullptr ? residual_stage_ : stage_;
  }

 private:
  /// Returns the largest magnitude of each channel's sum.
  std::vector<int64_t> prepare_sums(const ProductSpec& spec,
                                    const std::vector<FilterSums>& filter_sums);
  void prepare_factors(const ProductSpec& spec, const FilterShape& shape);
  void prepare_ranges(const ProductSpec& spec);
  void add_activation(const ProductSpec& spec, const kernels::Table& table);
  bool is_plain(const std::vector<int64_t>& largest_sums) const;

  DType input_type_;
  uint8_t padding_byte_ = 0;
  int32_t input_zero_point_ = 0;
  bool has_weight_zero_points_ = false;
  // One value an output channel, and kChannelSlack more.
  std::vector<int32_t> zero_points_;
  std::vector<int32_t> initial_sums_;
  std::vector<int64_t> wide_initial_sums_;
  std::vector<int32_t> late_bias_;
  std::vector<float> multipliers_;
  std::vector<float> offsets_;
  ChannelConstants map_;
  std::optional<CompiledExpression> activation_;
  kernels::OutputStage stage_{};
  kernels::OutputStage residual_stage_{};
};

}  // namespace lowbit::ops
