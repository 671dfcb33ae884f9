#include "ops/matmul/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/memory_account.h"
#include "kernels/expression/expression.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

constexpr int64_t kLargestSum = std::numeric_limits<int32_t>::max();

void check_count(const char* name, size_t count, const FilterShape& shape) {
  require(count == 1 || count == shape.groups || count == shape.outputs(), "there are ", count,
          " weight ", name, ", but there must be 1, one a group (", shape.groups,
          ") or one an output channel (", shape.outputs(), ")");
}

void check_types(const ProductSpec& spec, DType weight_type) {
  const DType input = spec.input.type;
  const DType output = spec.output.type;
  if (!is_8_bit(weight_type) && !is_vector_float(weight_type) && weight_type != DType::bf16) {
    fail(ErrorCode::unsupported, "the weights are ", weight_type,
         ", but must be f32, f16, bf16, u8 or s8");
  }
  if (is_8_bit(weight_type)) {
    require(is_8_bit(input), "the input is ", input, ", but ", weight_type,
            " weights need u8 or s8");
    require(is_8_bit(output) || is_vector_float(output) || output == DType::s32, "the output is ",
            output, ", but must be u8, s8, s32, f32 or f16");
  } else {
    require(is_vector_float(input) && is_vector_float(output), "the input is ", input,
            " and the output ", output, ", but ", weight_type, " weights need f32 or f16 for both");
  }
  require(!spec.plain_sums || output == DType::s32, "plain sums need an s32 output, not ", output);
}

void check_bias(const ProductSpec& spec, const Tensor& bias, size_t outputs) {
  require(bias.shape() == Shape{static_cast<int64_t>(outputs)}, "the bias has shape ", bias.shape(),
          ", but there are ", outputs, " output channels");
  const bool takes_integers = is_8_bit(spec.input.type);
  const bool takes_reals = spec.output.type != DType::s32;
  require(
      bias.dtype() == DType::s32 ? takes_integers : takes_reals && is_vector_float(bias.dtype()),
      "the bias is ", bias.dtype(), ", but must be ",
      !takes_reals     ? "s32"
      : takes_integers ? "s32, f32 or f16"
                       : "f32 or f16");
}

void check_residual(const Residual& residual, DType product) {
  const auto suits = [&](DType type) {
    return is_8_bit(product) ? is_8_bit(type) : is_float(product) && type == product;
  };
  require(suits(residual.input.type) && suits(residual.output.type), "a ", residual.input.type,
          " residual cannot be added to a ", product, " product to give ", residual.output.type);
  check_encoding(residual.input, "the residual");
  check_encoding(residual.output, "the sum");
  check_bounds(residual.bounds);
}

int32_t saturate(float value) {
  return static_cast<int32_t>(std::clamp<double>(value, -kLargestSum - 1, kLargestSum));
}

kernels::OutputStage::Write choose_writer(const ProductSpec& spec, bool is_plain,
                                          bool adds_residual,
                                          const kernels::OutputStageKernels& writers) {
  const size_t variant = adds_residual ? 1 : 0;
  const bool is_integer = is_8_bit(spec.input.type);
  switch (spec.output.type) {
    case DType::f32:
      if (spec.input_scale == InputScale::each_row) return writers.scaled_rows_to_f32[variant];
      if (spec.map.size() > 0) {
        return (is_integer ? writers.integer_to_mapped : writers.float_to_mapped)[variant];
      }
      return (is_integer ? writers.integer_to_f32 : writers.float_to_f32)[variant];
    case DType::f16:
      return (is_integer ? writers.integer_to_f16 : writers.float_to_f16)[variant];
    case DType::s32:
      return writers.integer_to_s32;
    default:
      return (is_plain ? writers.plain_to_bytes : writers.integer_to_bytes)[variant];
  }
}

}  // namespace

void check_weight_parameters(const ProductSpec& spec, DType weight_type, const FilterShape& shape) {
  check_count("scales", spec.weight_scales.size(), shape);
  check_count("zero points", spec.weight_zero_points.size(), shape);
  for (const float scale : spec.weight_scales) {
    require(std::isfinite(scale) || spec.input_scale != InputScale::fixed,
            "a scale of the weights is ", scale, ", but must be finite");
  }
  for (const int32_t zero_point : spec.weight_zero_points) {
    check_encoding({weight_type, 1.0F, zero_point}, "the weights");
  }
}

void check_product(const ProductSpec& spec, DType weight_type, const FilterShape& shape) {
  check_memory(shape.outputs(), kListBytesPerOutput);
  check_types(spec, weight_type);
  check_encoding(spec.input, "the input");
  check_encoding(spec.output, "the output");
  require(spec.output.type != DType::s32 || spec.output == Encoding{DType::s32},
          "an s32 output holds the sums themselves, so it takes no scale or zero point");
  check_bounds(spec.bounds);
  if (is_8_bit(weight_type)) check_weight_parameters(spec, weight_type, shape);
  if (spec.bias) check_bias(spec, *spec.bias, shape.outputs());
  if (spec.residual) check_residual(*spec.residual, spec.output.type);
}

ProductArithmetic::ProductArithmetic(const ProductSpec& spec, const FilterShape& shape,
                                     std::vector<int32_t> zero_points,
                                     const std::vector<FilterSums>& filter_sums,
                                     const kernels::Table& table)
    : input_type_(spec.input.type), zero_points_(std::move(zero_points)) {
  const size_t padded = shape.outputs() + kernels::kChannelSlack;
  has_weight_zero_points_ =
      std::any_of(zero_points_.begin(), zero_points_.end(), [](int32_t zp) { return zp != 0; });
  zero_points_.resize(padded);
  initial_sums_.resize(padded);
  multipliers_.resize(padded);
  // A late scale stands for a separate multiplication, whose -0 only adding -0 keeps.
  offsets_.resize(padded, spec.input_scale == InputScale::fixed ? 0.0F : -0.0F);

  std::vector<int64_t> largest_sums;
  if (is_integer()) largest_sums = prepare_sums(spec, filter_sums);
  prepare_factors(spec, shape);
  prepare_ranges(spec);
  stage_.element_size = element_size(spec.output.type);
  const bool plain = is_plain(largest_sums);
  stage_.write = choose_writer(spec, plain, false, table.output_stage);
  residual_stage_ = stage_;
  residual_stage_.write = choose_writer(spec, plain, true, table.output_stage);
  if (!spec.activation.empty()) add_activation(spec, table);
}

void ProductArithmetic::add_activation(const ProductSpec& spec, const kernels::Table& table) {
  activation_.emplace(spec.activation, table);
  kernels::OutputStage& last = spec.residual ? residual_stage_ : stage_;
  last.activation = {activation_->program(), activation_->lists().data(),
                     activation_->lists().size(), last.write};
  last.write = table.expression.write_activated;
}

std::vector<int64_t> ProductArithmetic::prepare_sums(const ProductSpec& spec,
                                                     const std::vector<FilterSums>& filter_sums) {
  const uint8_t flip = sign_flip(input_type_);
  padding_byte_ = static_cast<uint8_t>(spec.input.zero_point + flip);
  input_zero_point_ = spec.plain_sums ? flip : padding_byte_;
  std::vector<int32_t> bias(initial_sums_.size());
  if (spec.bias && spec.bias->dtype() == DType::s32) {
    cast_elements(*spec.bias, DType::s32, bias.data());
  }

  const int64_t largest_input = std::max(input_zero_point_, 255 - input_zero_point_);
  const bool may_wrap = spec.output.type == DType::s32 || spec.input_scale != InputScale::fixed;
  bool bias_is_late = false;
  std::vector<int64_t> largest_sums(filter_sums.size());
  for (size_t output = 0; output < filter_sums.size(); ++output) {
    const int64_t products = largest_input * filter_sums[output].magnitude;
    largest_sums[output] = products + std::abs(int64_t{bias[output]});
    bias_is_late |= !may_wrap && largest_sums[output] > kLargestSum;
    stage_.sums_are_rounded |= !may_wrap && products > kLargestSum;
  }

  if (needs_wide_sums()) {
    wide_initial_sums_.resize(filter_sums.size());
  } else if (bias_is_late) {
    late_bias_.resize(bias.size());
    late_bias_.swap(bias);
    stage_.late_bias = late_bias_.data();
  }
  for (size_t output = 0; output < filter_sums.size(); ++output) {
    const int64_t initial = bias[output] - input_zero_point_ * filter_sums[output].total;
    if (needs_wide_sums()) {
      wide_initial_sums_[output] = initial;
    } else {
      initial_sums_[output] = static_cast<int32_t>(initial);
    }
  }
  return largest_sums;
}

void ProductArithmetic::prepare_factors(const ProductSpec& spec, const FilterShape& shape) {
  const float output_scale = is_8_bit(spec.output.type) ? spec.output.scale : 1.0F;
  if (spec.bias && is_float(spec.bias->dtype())) {
    cast_elements(*spec.bias, DType::f32, offsets_.data());
    for (size_t output = 0; output < shape.outputs(); ++output) {
      require(!is_8_bit(spec.output.type) || !std::isnan(offsets_[output]), "the bias of channel ",
              output, " is NaN");
      offsets_[output] /= output_scale;
    }
  }
  for (size_t output = 0; is_integer() && output < shape.outputs(); ++output) {
    const float weight_scale = value_for_output(spec.weight_scales, shape, output);
    multipliers_[output] = spec.input.scale * weight_scale / output_scale;
    require(std::isfinite(multipliers_[output]) || spec.input_scale != InputScale::fixed,
            "the multiplier ", spec.input.scale, " x ", weight_scale, " / ", output_scale,
            " overflows f32");
  }
  stage_.multipliers = multipliers_.data();
  stage_.offsets = offsets_.data();
  if (spec.map.size() == 0) return;
  map_ = spec.map;
  for (auto* list : {&map_.offset, &map_.scale, &map_.shift}) list->resize(offsets_.size());
  stage_.map = {map_.offset.data(), map_.scale.data(), map_.shift.data()};
}

void ProductArithmetic::prepare_ranges(const ProductSpec& spec) {
  stage_.min = spec.bounds.min;
  stage_.max = spec.bounds.max;
  stage_.min_sum = saturate(std::ceil(spec.bounds.min));
  stage_.max_sum = saturate(std::floor(spec.bounds.max));
  const bool is_bytes = is_8_bit(spec.output.type);
  if (is_bytes) stage_.range = byte_range(spec.output, spec.bounds);
  if (!spec.residual) return;

  const Residual& residual = *spec.residual;
  stage_.residual.min = residual.bounds.min;
  stage_.residual.max = residual.bounds.max;
  if (!is_bytes) return;
  stage_.residual.product_factor = add_factor(spec.output, residual.output);
  stage_.residual.residual_factor = add_factor(residual.input, residual.output);
  stage_.residual.residual = byte_range(residual.input);
  stage_.residual.sum = byte_range(residual.output, residual.bounds);
}

bool ProductArithmetic::is_plain(const std::vector<int64_t>& largest_sums) const {
  // Half of what rounding to int32 allows, which leaves room for the rounding of the products.
  constexpr double kLargestValue = 0x1p30;
  for (size_t output = 0; output < largest_sums.size(); ++output) {
    const auto largest = static_cast<double>(largest_sums[output]);
    if (largest_sums[output] > kLargestSum || offsets_[output] != 0 ||
        largest * std::abs(multipliers_[output]) > kLargestValue) {
      return false;
    }
  }
  return 255.0 * (stage_.residual.product_factor + stage_.residual.residual_factor) < kLargestValue;
}

}  // namespace lowbit::ops
