// Convolution as a matrix product whose rows are read straight from the padded image.
#include "ops/conv/algorithm.h"
#include "ops/matmul/gemm_schedule.h"

namespace lowbit::ops {
namespace {

// The taps of a window's row touch each other unless they are dilated or hold other groups.
size_t run_taps(const Layer& layer, const FilterShape& shape) {
  const bool is_dilated = !layer.window.dilations.empty() && layer.window.dilations.back() != 1;
  return shape.groups == 1 && !is_dilated ? static_cast<size_t>(layer.window.kernel.back()) : 1;
}

class GemmAlgorithm final : public ConvolutionAlgorithm {
 public:
  GemmAlgorithm(const Layer& layer, const FilterShape& shape, const Tensor& filters)
      : layer_(layer),
        panels_(shape, run_taps(layer, shape), plain_type(filters.dtype()), layer.table.gemm),
        packed_(panels_.pack(filters)),
        norm_limits_(panels_.norm_limits(filters, packed_, layer.table.gemm)) {}

  Step reshape(const WindowGeometry& geometry) const override {
    GemmSchedule schedule(geometry, panels_, layer_.arithmetic, layer_.table);
    Step step{.kernel = layer_.arithmetic.needs_wide_sums() ? "gemm-wide" : "gemm",
              .workspace = {.per_thread = schedule.thread_workspace()}};
    step.run = [this, schedule = std::move(schedule)](const Buffers& buffers, Executor& executor) {
      const GemmOperands operands = {buffers.inputs[0],
                                     layer_.residual(buffers),
                                     buffers.outputs[0],
                                     packed_.data(),
                                     layer_.arithmetic.initial_sums(),
                                     layer_.arithmetic.wide_initial_sums(),
                                     nullptr,
                                     norm_limits_.as<int16_t>()};
      schedule.run(
          1, [&operands](size_t /*product*/) { return operands; }, buffers.workspace, executor);
    };
    return step;
  }

  Tensor unpack() const override { return panels_.unpack(packed_); }

 private:
  const Layer& layer_;
  PanelLayout panels_;
  WeightBuffer packed_;
  WeightBuffer norm_limits_;
};

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_gemm_algorithm(const Layer& layer,
                                                          const FilterShape& shape,
                                                          const Tensor& filters) {
  return std::make_unique<GemmAlgorithm>(layer, shape, filters);
}

}  // namespace lowbit::ops
