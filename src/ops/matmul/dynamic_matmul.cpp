#include "ops/matmul/dynamic_matmul.h"

#include <algorithm>

#include "base/parallel.h"
#include "kernels/dynamic/dynamic.h"
#include "ops/elementwise/cast.h"
#include "ops/matmul/gemm_schedule.h"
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

int32_t read_zero_point(const void* stored, DType type) {
  return type == DType::u8 ? int32_t{*static_cast<const uint8_t*>(stored)}
                           : int32_t{*static_cast<const int8_t*>(stored)};
}

// 8-bit weights, checked and in the kernels' form.
struct PlainWeights {
  PlainWeights(const Tensor& weights, const DynamicMatMulSpec& spec, const kernels::Table& table) {
    require(weights.rank() == 2 && is_8_bit(weights.dtype()) &&
                std::ssize(spec.weight_scales) == weights.shape()[0],
            "the weights are ", weights.dtype(), " ", weights.shape(), " with ",
            spec.weight_scales.size(),
            " scales, but must be an 8-bit matrix with one for each row");
    shape = {1, spec.weight_scales.size(), 1, static_cast<size_t>(weights.shape()[1])};
    const ProductSpec product = {.input = {spec.input},
                                 .output = {DType::s32},
                                 .weight_zero_points = spec.weight_zero_points};
    check_product(product, weights.dtype(), shape);
    filters = to_plain_filters(weights, table);
    zero_points = plain_zero_points(product, weights.dtype(), shape);
    sums = sum_filters(filters, zero_points);
  }

  FilterShape shape;
  Tensor filters;
  std::vector<int32_t> zero_points;
  std::vector<FilterSums> sums;
};

// A product with packed weights, whose output stage is completed in each run.
class LateScaledProduct : public RowProduct {
 protected:
  LateScaledProduct(const PlainWeights& weights, const DynamicMatMulSpec& spec, int32_t zero_point,
                    size_t residual, std::span<const kernels::OutputStage::Write, 2> writers,
                    const kernels::Table& table)
      : RowProduct(weights.shape.depth(), weights.shape.outputs(), spec.epilogue, residual,
                   DType::f32, writers),
        table_(table),
        arithmetic_({.input = {spec.input, 1, zero_point}, .output = {DType::s32}}, weights.shape,
                    weights.zero_points, weights.sums, table),
        padded_(outputs() + kernels::kChannelSlack),
        scales_(spec.weight_scales),
        panels_(weights.shape, 1, true, table.gemm),
        packed_(panels_.pack(weights.filters)) {
    scales_.resize(padded_);
  }

  /// Completes the stage and returns the initial sums. The shared workspace may hold both.
  virtual const int32_t* begin_run(const Buffers& buffers, kernels::OutputStage& stage) const = 0;

  Step product_step(const char* name, size_t rows, size_t shared_workspace,
                    const kernels::OutputStage& stage) const {
    GemmSchedule schedule(
        matrix_geometry(static_cast<int64_t>(rows), static_cast<int64_t>(panels_.shape().depth())),
        panels_, arithmetic_, table_);
    const WorkspaceLayout layout = {shared_workspace, schedule.thread_workspace()};
    return {.kernel = text(name, "/", table_.isa),
            .workspace = layout,
            .run = [this, &stage, layout, schedule = std::move(schedule)](const Buffers& buffers,
                                                                          Executor& executor) {
              kernels::OutputStage scaled = stage;
              const GemmOperands operands = {.input = buffers.inputs[0],
                                             .residual = residual(buffers),
                                             .output = buffers.outputs[0],
                                             .weights = packed_.data(),
                                             .initial_sums = begin_run(buffers, scaled),
                                             .stage = &scaled};
              schedule.run(
                  1, [&operands](size_t /*product*/) { return operands; },
                  layout.thread_part(buffers.workspace, 0), executor);
            }};
  }

  const kernels::Table& table_;
  ProductArithmetic arithmetic_;
  size_t padded_;
  std::vector<float> scales_;

 private:
  PanelLayout panels_;
  AlignedBuffer packed_;
};

// The weights are packed as for a zero point of 0. Each run moves the initial sums, and sets the
// multipliers of the output stage.
class DynamicMatMul final : public LateScaledProduct {
 public:
  DynamicMatMul(const PlainWeights& weights, const DynamicMatMulSpec& spec,
                const kernels::Table& table)
      : LateScaledProduct(weights, spec, 0, kResidual, table.output_stage.integer_to_f32, table) {
    for (const FilterSums& sums : weights.sums) totals_.push_back(static_cast<int32_t>(sums.total));
    totals_.resize(padded_);
  }

 private:
  enum Input : size_t { kData, kScale, kZeroPoint, kResidual };

  Step plan(size_t rows, std::span<const Shape> inputs,
            const kernels::OutputStage& stage) const override {
    check_single(inputs[kScale], "scale");
    check_single(inputs[kZeroPoint], "zero point");
    return product_step("dynamic-gemm", rows, padded_ * (sizeof(int32_t) + sizeof(float)), stage);
  }

  const int32_t* begin_run(const Buffers& buffers, kernels::OutputStage& stage) const override {
    const DefaultFloatMode mode;
    auto* initial_sums = reinterpret_cast<int32_t*>(buffers.workspace);
    auto* multipliers = reinterpret_cast<float*>(initial_sums + padded_);
    table_.dynamic.subtract_multiples(
        arithmetic_.initial_sums(),
        read_zero_point(buffers.inputs[kZeroPoint], arithmetic_.input_type()), totals_.data(),
        padded_, initial_sums);
    table_.dynamic.scale(*static_cast<const float*>(buffers.inputs[kScale]), scales_.data(),
                         padded_, multipliers);
    stage.multipliers = multipliers;
    return initial_sums;
  }

  std::vector<int32_t> totals_;
};

class ScaledRowsMatMul final : public LateScaledProduct {
 public:
  ScaledRowsMatMul(const PlainWeights& weights, const ScaledRowsMatMulSpec& spec,
                   const kernels::Table& table)
      : LateScaledProduct(weights, spec.product, spec.input_zero_point,
                          spec.side_weights ? kSide + 1 : kSide,
                          table.output_stage.scaled_rows_to_f32, table) {
    if (spec.side_weights) pack_side(*spec.side_weights);
  }

 private:
  enum Input : size_t { kData, kScales, kSide };

  void pack_side(const Tensor& weights) {
    require(weights.dtype() == DType::f32 && weights.rank() == 2 && weights.shape()[0] > 0 &&
                static_cast<size_t>(weights.shape()[1]) == outputs(),
            "the side weights are ", weights.dtype(), " ", weights.shape(),
            ", but must be an f32 matrix of ", outputs(), " columns");
    side_depth_ = static_cast<size_t>(weights.shape()[0]);
    side_stride_ = round_up(padded_, kAlignment / sizeof(float));
    side_weights_ = filled(DType::f32, {weights.shape()[0], static_cast<int64_t>(side_stride_)}, 0);
    const std::vector<float> values = elements_as<float>(weights);
    for (size_t k = 0; k < side_depth_; ++k) {
      std::copy_n(values.data() + k * outputs(), outputs(),
                  side_weights_->data<float>() + k * side_stride_);
    }
  }

  static void check_rows(const Shape& shape, Shape data, size_t length, const char* role) {
    data.back() = static_cast<int64_t>(length);
    require(shape == data, "the ", role, " have shape ", shape, ", but the input needs ", data);
  }

  Step plan(size_t rows, std::span<const Shape> inputs,
            const kernels::OutputStage& stage) const override {
    check_rows(inputs[kScales], inputs[kData], 1, "scales");
    if (side_weights_) check_rows(inputs[kSide], inputs[kData], side_depth_, "side values");
    return product_step("dynamic-rows-gemm", rows, 0, stage);
  }

  const int32_t* begin_run(const Buffers& buffers, kernels::OutputStage& stage) const override {
    stage.multipliers = scales_.data();
    stage.rows = {.multipliers = static_cast<const float*>(buffers.inputs[kScales]),
                  .side_depth = side_depth_,
                  .side_stride = side_stride_};
    if (side_weights_) {
      stage.rows.side_values = static_cast<const float*>(buffers.inputs[kSide]);
      stage.rows.side_weights = side_weights_->data<float>();
    }
    return arithmetic_.initial_sums();
  }

  std::optional<Tensor> side_weights_;
  size_t side_depth_ = 0;
  size_t side_stride_ = 0;
};

// The product of one item of ones: what each unit of the zero point takes from each result.
Tensor response_to_ones(const Prepared& product, DType type, Shape shape, size_t batch_axes) {
  std::fill_n(shape.begin(), batch_axes, 1);
  return run_once(product, filled(type, shape, 1), DType::s32);
}

}  // namespace

std::unique_ptr<Prepared> prepare_dynamic_matmul(const Tensor& weights,
                                                 const DynamicMatMulSpec& spec,
                                                 const kernels::Table& table) {
  return std::make_unique<DynamicMatMul>(PlainWeights(weights, spec, table), spec, table);
}

std::unique_ptr<Prepared> prepare_scaled_rows_matmul(const Tensor& weights,
                                                     const ScaledRowsMatMulSpec& spec,
                                                     const kernels::Table& table) {
  return std::make_unique<ScaledRowsMatMul>(PlainWeights(weights, spec.product, table), spec,
                                            table);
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
