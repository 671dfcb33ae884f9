// The sums are taken for a zero point of 0. A second pass takes each row's own zero point off them,
// and gives them to an output stage with that row's multipliers.
#include "ops/matmul/per_call_matmul.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "kernels/dynamic/dynamic.h"
#include "ops/elementwise/cast.h"
#include "ops/matmul/arithmetic.h"
#include "ops/matmul/matmul.h"
#include "ops/quantize/row_params.h"
#include "ops/run_once.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

// The sums that repay waking a thread.
constexpr size_t kRescaleGrain = 16384;

class PerCallMatMul final : public PreparedProduct {
 public:
  PerCallMatMul(std::unique_ptr<PreparedProduct> product, const FilterShape& shape,
                const ProductSpec& spec, const kernels::Table& table)
      : PreparedProduct(shape.depth(), shape.outputs(), spec),
        table_(table),
        product_(std::move(product)),
        arithmetic_(spec, shape, {}, {}, table),
        stage_(arithmetic_.stage(nullptr)),
        output_scale_(is_8_bit(spec.output.type) ? spec.output.scale : 1.0F),
        weight_scales_(outputs() + kernels::kChannelSlack),
        totals_(outputs()) {
    // No bound on the multipliers is known, which the quicker writer of bytes would need.
    if (is_8_bit(spec.output.type)) stage_.write = table.output_stage.integer_to_bytes[0];
    for (size_t output = 0; output < outputs(); ++output) {
      weight_scales_[output] = value_for_output(spec.weight_scales, shape, output);
    }
    const auto sums_of = [&](double level) {
      const Shape row = {static_cast<int64_t>(shape.groups * shape.depth())};
      return run_once(*product_, filled(spec.input.type, row, level), DType::s32);
    };
    if (spec.plain_sums) return;
    table.dynamic.subtract_multiples(sums_of(1).data<int32_t>(), 1, sums_of(0).data<int32_t>(),
                                     outputs(), totals_.data());
  }

  Shape output_shape(const Shape& data) const override { return product_->output_shape(data); }
  Tensor unpack() const override { return product_->unpack(); }

 private:
  Step plan(std::span<const Shape> inputs, const Shape& output) const override {
    Step step = product_->reshape(inputs);
    const size_t rows = rows_of(output);
    const size_t sums_bytes = round_up(checked_mul(rows * outputs(), sizeof(int32_t)), kAlignment);
    const WorkspaceLayout layout = {
        checked_add(sums_bytes, step.workspace.shared),
        std::max(step.workspace.per_thread, weight_scales_.size() * 2 * sizeof(float))};
    return {
        .kernel = text("per-call-", step.kernel),
        .workspace = layout,
        .run = [this, rows, sums_bytes, layout, multiply = std::move(step.run)](
                   const Buffers& buffers, Executor& executor) {
          void* sums = buffers.workspace;
          multiply({buffers.inputs.first(1), {&sums, 1}, buffers.workspace + sums_bytes}, executor);
          parallel_ranges(
              executor, rows, kRescaleGrain / outputs(), [&](size_t begin, size_t end, int thread) {
                finish(buffers, begin, end, layout.thread_part(buffers.workspace, thread));
              });
        }};
  }

  void finish(const Buffers& buffers, size_t begin, size_t end, std::byte* scratch) const {
    const auto& params = *static_cast<const RowParams*>(buffers.inputs[1]);
    const size_t padded = weight_scales_.size();
    auto* multipliers = reinterpret_cast<float*>(scratch);
    auto* sums = reinterpret_cast<int32_t*>(multipliers + padded);
    kernels::OutputStage stage = stage_;
    stage.multipliers = multipliers;
    for (size_t row = begin; row < end; ++row) {
      if (row == begin || params.scale(row) != params.scale(row - 1)) {
        table_.dynamic.scale(params.scale(row), weight_scales_.data(), padded, multipliers);
        for (size_t i = 0; output_scale_ != 1 && i < padded; ++i) multipliers[i] /= output_scale_;
      }
      table_.dynamic.subtract_multiples(
          reinterpret_cast<const int32_t*>(buffers.workspace) + row * outputs(),
          params.zero_point(row), totals_.data(), outputs(), sums);
      stage.write(stage, {.sums = sums,
                          .rows = 1,
                          .channels = outputs(),
                          .first_output = row * outputs(),
                          .output_stride = outputs(),
                          .output = buffers.outputs[0]});
    }
  }

  const kernels::Table& table_;
  std::unique_ptr<PreparedProduct> product_;
  ProductArithmetic arithmetic_;
  kernels::OutputStage stage_;
  float output_scale_;
  std::vector<float> weight_scales_;
  std::vector<int32_t> totals_;  // What each unit of a zero point takes from the sums.
};

}  // namespace

std::unique_ptr<PreparedProduct> prepare_per_call_matmul(const Tensor& weights, int64_t groups,
                                                         ProductSpec spec,
                                                         const kernels::Table& table) {
  const DefaultFloatMode mode;
  spec.input = {spec.input.type};
  ProductSpec sums = {.input = spec.input,
                      .output = {DType::s32},
                      .weight_zero_points = spec.weight_zero_points,
                      .plain_sums = spec.plain_sums};
  if (spec.bias && spec.bias->dtype() == DType::s32) sums.bias = spec.bias;
  std::unique_ptr<PreparedProduct> product = prepare_grouped_matmul(weights, groups, sums, table);
  const FilterShape shape = {static_cast<size_t>(groups),
                             static_cast<size_t>(weights.shape()[0] / groups), 1,
                             static_cast<size_t>(weights.shape()[1])};
  check_product(spec, weights.dtype(), shape);
  return std::make_unique<PerCallMatMul>(std::move(product), shape, spec, table);
}

}  // namespace lowbit::ops
