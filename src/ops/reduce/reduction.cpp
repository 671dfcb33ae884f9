// Runs a `ReductionPlan`: kernels reduce each block of the input to f32, and a second pass merges
// the blocks' results and writes the output's type.
#include "ops/reduce/reduction.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/parallel.h"
#include "kernels/reduction/reduction.h"
#include "ops/element_types.h"
#include "ops/reduce/reduction_plan.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

/// The fewest elements that are worth a task of their own.
constexpr size_t kReductionGrain = 65536;

std::vector<bool> flag_axes(const std::vector<int64_t>& axes, size_t rank) {
  std::vector<bool> reduced(rank, axes.empty());
  for (const int64_t axis : axes) {
    const size_t index = normalize_axis(axis, rank);
    require(!reduced[index], "axis ", index, " is repeated in ", axes);
    reduced[index] = true;
  }
  return reduced;
}

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keep_dims) {
  Shape shape;
  shape.reserve(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return shape;
}

const kernels::CombinerKernels& kernels_of(Reduce function, const kernels::Table& table) {
  switch (function) {
    case Reduce::sum:
    case Reduce::mean:
      return table.reduction.sum;
    case Reduce::min:
      return table.reduction.minimum;
    case Reduce::max:
      return table.reduction.maximum;
  }
  fail(ErrorCode::invalid_argument, "there is no reduction number ", static_cast<int>(function));
}

class PreparedReduction final : public Prepared {
 public:
  PreparedReduction(Reduce function, const ReductionOptions& options, const kernels::Table& table)
      : function_(function),
        axes_(options.axes),
        keep_dims_(options.keep_dims),
        input_(options.input),
        output_(options.output.value_or(options.input)),
        kernels_(kernels_of(function, table)),
        name_(text("reduce/", table.isa)) {
    if (!is_vector_float(input_.type) && !is_8_bit(input_.type)) {
      fail(ErrorCode::unsupported, "the element type is ", input_.type,
           ", but must be f32, f16, u8 or s8");
    }
    check_like_encodings(input_, output_);
    for (const int64_t axis : axes_) {
      require(std::count(axes_.begin(), axes_.end(), axis) == 1, "axis ", axis, " is repeated in ",
              axes_);
    }
  }

  Step reshape(std::span<const Shape> inputs) const override {
    const DefaultFloatMode mode;
    const std::vector<bool> reduced = flag_axes(axes_, inputs[0].size());
    ReductionPlan plan = plan_reduction(inputs[0], reduced);
    Step step = {.output_shape = reduced_shape(inputs[0], reduced, keep_dims_),
                 .kernel = name_,
                 .operations = static_cast<double>(plan.inputs)};
    const bool merges = plan.blocks != 1 || output_.type != DType::f32 || function_ == Reduce::mean;
    // The merge kernel advances through one row of results even if there are no blocks.
    const size_t merged = std::max<size_t>(plan.blocks, 1) * plan.outputs;
    if (merges) step.workspace.shared = checked_mul(merged, sizeof(float));
    const kernels::MergeTask merge = merge_task(plan);
    step.run = [this, plan = std::move(plan), merge, merges](const Buffers& buffers,
                                                             Executor& executor) {
      auto* results = static_cast<float*>(merges ? buffers.workspace : buffers.outputs[0]);
      for (const ReductionJob& job : plan.jobs) {
        run_job(plan, job, buffers.inputs[0], results, executor);
      }
      if (merges) run_merge(merge, results, buffers.outputs[0], executor);
    };
    return step;
  }

 private:
  /// Fills in everything except the pointers.
  kernels::MergeTask merge_task(const ReductionPlan& plan) const {
    const size_t terms = plan.inputs / std::max<size_t>(plan.outputs, 1);
    const auto count = static_cast<double>(terms);
    kernels::MergeTask task = {.blocks = plan.blocks,
                               .stride = plan.outputs,
                               .count = plan.outputs,
                               .factor = 1,
                               .multipliers = {1, 1}};
    if (!is_8_bit(output_.type)) {
      // With no terms this is infinite, which makes the mean NaN.
      if (function_ == Reduce::mean) task.factor = 1 / count;
      return task;
    }
    task.range = byte_range(output_);
    task.offset = input_.zero_point;
    if (function_ == Reduce::sum || function_ == Reduce::mean) {
      task.offset *= count;
      task.multipliers[0] =
          mean_factor(input_, output_, function_ == Reduce::mean ? std::max(count, 1.0) : 1);
    } else if (input_.scale != output_.scale) {
      task.multipliers[0] = input_.scale;
      task.multipliers[1] = std::min(1 / output_.scale, std::numeric_limits<float>::max());
    }
    return task;
  }

  void run_job(const ReductionPlan& plan, const ReductionJob& job, const void* input,
               float* results, Executor& executor) const {
    auto* const kernel =
        (plan.walk == ReductionWalk::rows ? kernels_.rows : kernels_.columns)[input_.type];
    const size_t element_bytes = element_size(input_.type);
    const auto call = [&](int64_t from, int64_t to) {
      const auto start = static_cast<size_t>(job.input_offset + from);
      const std::byte* first = static_cast<const std::byte*>(input) + start * element_bytes;
      float* output = results + job.output_offset + to;
      if (plan.walk == ReductionWalk::long_rows) {
        kernels_.long_rows[input_.type](
            {first, output, job.items.data(), job.items.size(), job.item_size});
        return;
      }
      kernel({.input = first,
              .available = plan.inputs - start,
              .output = output,
              .items = job.items.data(),
              .item_count = job.items.size(),
              .terms = job.terms.data(),
              .term_count = job.terms.size(),
              .whole_terms = job.whole_terms,
              .short_width = plan.short_width,
              .reach = job.reach});
    };
    const size_t grain = kReductionGrain / (job.items.size() * job.item_size);
    parallel_ranges(
        executor, static_cast<size_t>(job.calls), grain, [&](size_t begin, size_t end, int) {
          for_each_offset(job.loops, static_cast<int64_t>(begin), static_cast<int64_t>(end), call);
        });
  }

  void run_merge(const kernels::MergeTask& whole, const float* results, void* output,
                 Executor& executor) const {
    const size_t grain =
        round_up(kReductionGrain / 4 / (whole.blocks + 1) + 1, kernels::kReductionPacket);
    parallel_ranges(executor, whole.count, grain, [&](size_t begin, size_t end, int) {
      kernels::MergeTask task = whole;
      task.input = results + begin;
      task.output = static_cast<std::byte*>(output) + begin * element_size(output_.type);
      task.count = end - begin;
      kernels_.merge[output_.type](task);
    });
  }

  Reduce function_;
  std::vector<int64_t> axes_;
  bool keep_dims_;
  Encoding input_;
  Encoding output_;
  const kernels::CombinerKernels& kernels_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_reduction(Reduce function, const ReductionOptions& options,
                                            const kernels::Table& table) {
  return std::make_unique<PreparedReduction>(function, options, table);
}

}  // namespace lowbit::ops
