#include "ops/matmul/dynamic_matmul.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "kernels/dynamic/dynamic.h"
#include "ops/chain.h"
#include "ops/elementwise/cast.h"
#include "ops/matmul/gemm_schedule.h"
#include "ops/quantize/dynamic_quantization.h"
#include "ops/quantize/row_quantization.h"
#include "ops/run_once.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

/// The sums that repay waking a thread.
constexpr size_t kZeroPointGrain = 8192;

void check_single(const Shape& shape, const char* role) {
  require(element_count(shape) == 1, "the input's ", role, " has shape ", shape,
          ", but must be one value");
}

void check_weight_matrix(const Tensor& weights) {
  require(weights.rank() == 2 && is_8_bit(weights.dtype()), "the weights are ", weights.dtype(),
          " ", weights.shape(), ", but must be an 8-bit matrix");
}

int32_t read_zero_point(const void* stored, DType type) {
  return type == DType::u8 ? int32_t{*static_cast<const uint8_t*>(stored)}
                           : int32_t{*static_cast<const int8_t*>(stored)};
}

void check_rows(const Shape& shape, Shape data, size_t length, const char* role) {
  data.back() = static_cast<int64_t>(length);
  require(shape == data, "the ", role, " have shape ", shape, ", but the input needs ", data);
}

// Each run completes a copy of the output stage. A zero point that comes with it also moves the
// initial sums, which were prepared for a zero point of 0.
class DynamicMatMul final : public PreparedProduct {
 public:
  DynamicMatMul(const Tensor& filters, DType weight_type, const FilterShape& shape,
                const std::vector<int32_t>& zero_points, const std::vector<FilterSums>& sums,
                const ProductSpec& spec, const Tensor* side_weights, const kernels::Table& table)
      : PreparedProduct(shape.depth(), shape.outputs(), spec,
                        spec.input_scale == InputScale::each_row && !side_weights ? 2 : 3),
        table_(table),
        weight_type_(weight_type),
        scales_rows_(spec.input_scale == InputScale::each_row),
        arithmetic_(spec, shape, zero_points, sums, table),
        padded_(outputs() + kernels::kChannelSlack),
        panels_(shape, 1, DType::s8, table.gemm),
        packed_(panels_.pack(filters)),
        norm_limits_(panels_.norm_limits(filters, packed_, table.gemm)) {
    for (const FilterSums& filter : sums) totals_.push_back(static_cast<int32_t>(filter.total));
    totals_.resize(padded_);
    if (side_weights) pack_side(*side_weights);
  }

  Tensor unpack() const override {
    return from_plain_filters(panels_.unpack(packed_), weight_type_);
  }

 private:
  enum Input : size_t { kData, kScale, kZeroPoint, kSide = kZeroPoint };

  void pack_side(const Tensor& weights) {
    require(weights.dtype() == DType::f32 && weights.rank() == 2 && weights.shape()[0] > 0 &&
                static_cast<size_t>(weights.shape()[1]) == outputs(),
            "the side weights are ", weights.dtype(), " ", weights.shape(),
            ", but must be an f32 matrix of ", outputs(), " columns");
    side_depth_ = static_cast<size_t>(weights.shape()[0]);
    side_stride_ = round_up(padded_, kAlignment / sizeof(float));
    AlignedBuffer padded = AlignedBuffer::zeroed(side_depth_ * side_stride_ * sizeof(float));
    for (size_t k = 0; k < side_depth_; ++k) {
      cast_elements(weights[static_cast<int64_t>(k)], DType::f32,
                    padded.as<float>() + k * side_stride_);
    }
    side_weights_ = WeightBuffer(std::move(padded));
  }

  Step plan(std::span<const Shape> inputs, const Shape& output) const override {
    if (scales_rows_) {
      check_rows(inputs[kScale], inputs[kData], 1, "scales");
      if (side_depth_ > 0) check_rows(inputs[kSide], inputs[kData], side_depth_, "side values");
    } else {
      check_single(inputs[kScale], "scale");
      check_single(inputs[kZeroPoint], "zero point");
    }
    GemmSchedule schedule(
        matrix_geometry(static_cast<int64_t>(rows_of(output)), inputs[kData].back()), panels_,
        arithmetic_, table_);
    const WorkspaceLayout layout = {scales_rows_ ? 0 : padded_ * (sizeof(int32_t) + sizeof(float)),
                                    schedule.thread_workspace()};
    return {.kernel = text(scales_rows_ ? "dynamic-rows-gemm/" : "dynamic-gemm/", table_.isa),
            .workspace = layout,
            .run = [this, layout, schedule = std::move(schedule)](const Buffers& buffers,
                                                                  Executor& executor) {
              kernels::OutputStage stage = arithmetic_.stage(residual(buffers));
              GemmOperands operands = {.input = buffers.inputs[kData],
                                       .residual = residual(buffers),
                                       .output = buffers.outputs[0],
                                       .weights = packed_.data(),
                                       .initial_sums = arithmetic_.initial_sums(),
                                       .stage = &stage,
                                       .norm_limits = norm_limits_.as<int16_t>()};
              if (scales_rows_) {
                stage.rows = row_stage(buffers);
              } else {
                operands.initial_sums = take_scale_and_zero_point(buffers, stage);
              }
              schedule.run(
                  1, [&operands](size_t /*product*/) { return operands; },
                  layout.thread_part(buffers.workspace, 0), executor);
            }};
  }

  kernels::RowStage row_stage(const Buffers& buffers) const {
    return {
        .multipliers = static_cast<const float*>(buffers.inputs[kScale]),
        .side_values = side_depth_ > 0 ? static_cast<const float*>(buffers.inputs[kSide]) : nullptr,
        .side_weights = side_weights_.as<float>(),
        .side_depth = side_depth_,
        .side_stride = side_stride_};
  }

  // Returns the initial sums. They and the stage's multipliers are in the shared workspace.
  const int32_t* take_scale_and_zero_point(const Buffers& buffers,
                                           kernels::OutputStage& stage) const {
    const DefaultFloatMode mode;
    auto* initial_sums = reinterpret_cast<int32_t*>(buffers.workspace);
    auto* multipliers = reinterpret_cast<float*>(initial_sums + padded_);
    table_.dynamic.subtract_multiples(
        arithmetic_.initial_sums(),
        read_zero_point(buffers.inputs[kZeroPoint], arithmetic_.input_type()), totals_.data(),
        padded_, initial_sums);
    table_.dynamic.scale(*static_cast<const float*>(buffers.inputs[kScale]), stage.multipliers,
                         padded_, multipliers);
    stage.multipliers = multipliers;
    return initial_sums;
  }

  const kernels::Table& table_;
  DType weight_type_;
  bool scales_rows_;
  ProductArithmetic arithmetic_;
  size_t padded_;
  PanelLayout panels_;
  WeightBuffer packed_;
  WeightBuffer norm_limits_;
  std::vector<int32_t> totals_;
  WeightBuffer side_weights_;
  size_t side_depth_ = 0;
  size_t side_stride_ = 0;
};

class QuantizingMatMul final : public PreparedProduct {
 public:
  QuantizingMatMul(const Tensor& weights, const ProductSpec& spec, const kernels::Table& table)
      : PreparedProduct(static_cast<size_t>(weights.shape()[1]),
                        static_cast<size_t>(weights.shape()[0]), spec),
        scales_rows_(spec.input_scale == InputScale::each_row),
        quantizer_(scales_rows_ ? prepare_row_quantize({}, table)
                                : prepare_dynamic_quantize(table)),
        product_(prepare_dynamic_matmul(weights, spec, nullptr, table)) {}

  Tensor unpack() const override { return product_->unpack(); }

 private:
  // The workspace starts with the scales, or the one scale and zero point. The levels follow.
  Step plan(std::span<const Shape> inputs, const Shape& output) const override {
    std::vector<Shape> operands = {inputs[0], {}, {}};
    if (scales_rows_) {
      operands = {inputs[0], inputs[0]};
      operands[1].back() = 1;
    }
    const size_t count = operands.size();
    operands.insert(operands.end(), inputs.begin() + 1, inputs.end());
    Step step = product_->reshape(operands);
    Step quantize = quantizer_->reshape(inputs.first(1));
    const size_t head =
        round_up(checked_mul(scales_rows_ ? rows_of(output) : 2, sizeof(float)), kAlignment);
    const size_t own =
        checked_add(head, round_up(storage_size(DType::u8, element_count(inputs[0])), kAlignment));
    step.workspace = room_for_either(step.workspace, quantize.workspace);
    step.workspace.shared = checked_add(step.workspace.shared, own);
    step.run = [head, own, count, quantize = std::move(quantize.run),
                multiply = std::move(step.run)](const Buffers& buffers, Executor& executor) {
      std::byte* start = buffers.workspace;
      const std::array<void*, 3> made = {start + head, start, start + sizeof(float)};
      quantize({buffers.inputs.first(1), {made.data(), count}, start + own}, executor);
      std::array<const void*, 4> read = {made[0], made[1], made[2]};
      read[count] = buffers.inputs.back();
      multiply({{read.data(), count - 1 + buffers.inputs.size()}, buffers.outputs, start + own},
               executor);
    };
    return step;
  }

  bool scales_rows_;
  std::unique_ptr<Prepared> quantizer_;
  std::unique_ptr<PreparedProduct> product_;
};

// The product of one item of ones: what each unit of the zero point takes from each result.
Tensor response_to_ones(const Prepared& product, DType type, Shape shape, size_t batch_axes) {
  std::fill_n(shape.begin(), batch_axes, 1);
  return run_once(product, filled(type, shape, 1), DType::s32);
}

}  // namespace

std::unique_ptr<PreparedProduct> prepare_dynamic_matmul(const Tensor& weights,
                                                        const ProductSpec& spec,
                                                        const Tensor* side_weights,
                                                        const kernels::Table& table) {
  const DefaultFloatMode mode;
  check_weight_matrix(weights);
  const FilterShape shape = {1, static_cast<size_t>(weights.shape()[0]), 1,
                             static_cast<size_t>(weights.shape()[1])};
  check_product(spec, weights.dtype(), shape);
  const Tensor filters = filters_to_pack(weights, shape);
  const std::vector<int32_t> zero_points = plain_zero_points(spec, weights.dtype(), shape);
  return std::make_unique<DynamicMatMul>(filters, weights.dtype(), shape, zero_points,
                                         sum_filters(filters, zero_points), spec, side_weights,
                                         table);
}

std::unique_ptr<Prepared> prepare_quantizing_matmul(const Tensor& weights, ProductSpec spec,
                                                    const kernels::Table& table) {
  check_weight_matrix(weights);
  spec.input = {DType::u8};
  spec.input_scale = InputScale::each_run;
  return std::make_unique<QuantizingMatMul>(weights, spec, table);
}

std::unique_ptr<PreparedProduct> prepare_row_quantizing_matmul(const Tensor& weights,
                                                               ProductSpec spec,
                                                               const kernels::Table& table) {
  check_weight_matrix(weights);
  spec.input = {DType::u8, 1, 128};
  spec.input_scale = InputScale::each_row;
  return std::make_unique<QuantizingMatMul>(weights, spec, table);
}

Step with_late_zero_point(const Prepared& product, DType type, std::span<const Shape> inputs,
                          size_t batch_axes, const kernels::Table& table) {
  check_single(inputs[1], "zero point");
  Step step = product.reshape(inputs.first(1));
  const auto count = static_cast<size_t>(element_count(step.output_shape));
  if (count == 0) return step;
  step.kernel += "+zero-point";
  step.rows = nullptr;  // They would be the product's alone.
  step.run = [type, count, &table, multiply = std::move(step.run),
              response = response_to_ones(product, type, inputs[0], batch_axes)](
                 const Buffers& buffers, Executor& executor) {
    multiply({buffers.inputs.first(1), buffers.outputs, buffers.workspace}, executor);
    const int32_t zero_point = read_zero_point(buffers.inputs[1], type);
    const auto item = static_cast<size_t>(response.size());
    const int32_t* unit = response.data<int32_t>();
    auto* sums = static_cast<int32_t*>(buffers.outputs[0]);
    parallel_ranges(executor, count, kZeroPointGrain,
                    [&](size_t begin, size_t end, int /*thread*/) {
                      while (begin < end) {
                        const size_t length = std::min(end - begin, item - begin % item);
                        table.dynamic.subtract_multiples(sums + begin, zero_point,
                                                         unit + begin % item, length, sums + begin);
                        begin += length;
                      }
                    });
  };
  return step;
}

}  // namespace lowbit::ops
