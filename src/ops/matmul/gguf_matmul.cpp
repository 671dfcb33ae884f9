// A task is one box of rows times one panel. With a lone row it takes two panels that lie far
// apart, so that consecutive tasks read the weights in as many streams.
#include "ops/matmul/gguf_matmul.h"

#include <algorithm>
#include <deque>

#include "base/parallel.h"
#include "ops/matmul/arithmetic.h"
#include "ops/matmul/slab_product.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

using kernels::kMostStreams;
using kernels::kSlabDepth;

// Enough rows to repay unpacking a panel, and few enough to stay in the second-level cache.
constexpr size_t kGgufBoxRows = 128;
// With fewer, the threads would wait too long for the last task.
constexpr size_t kLeastTasksPerThread = 12;
// The input elements whose quantizing repays waking a thread.
constexpr size_t kQuantizeGrain = 16384;

class GgufProducts {
 public:
  explicit GgufProducts(GgufArithmetic arithmetic)
      : is_integer_(arithmetic == GgufArithmetic::integers) {}

  void add(const GgufMatrix& weights, const ProductSpec& spec) {
    const DefaultFloatMode mode;
    const FilterShape shape = {1, weights.layout.rows(), 1, weights.layout.columns()};
    check_product(spec, DType::f32, shape);
    parts_.emplace_back(weights, spec, shape);
    panels_ += weights.layout.panel_count();
  }

  const GgufLayout& layout() const { return parts_.front().weights.layout; }

  /// A second input of the step is a residual.
  Step step(size_t rows) const {
    const size_t depth = layout().columns();
    const size_t width = layout().panel_width();
    Plan plan = {.rows = rows,
                 .box_rows = std::min(rows, round_up(even_part(rows, kGgufBoxRows), 4)),
                 .slab_stride = checked_mul(rows, layout().kernels().row_slab_bytes)};
    plan.workspace = {
        is_integer_ ? checked_mul(ceil_div(depth, kSlabDepth), plan.slab_stride) : 0,
        (plan.box_rows + (is_integer_ ? kMostStreams : kSlabDepth)) * width * sizeof(float)};
    for (size_t row = 0; !is_integer_ && row < plan.box_rows; ++row) {
      plan.row_offsets.push_back(row * depth * sizeof(float));
    }
    const std::string_view format = layout().format().name;
    return {.kernel = text(format.substr(format.find(':') + 1),
                           is_integer_ ? "-integer/" : "-gemm/", layout().table().isa),
            .workspace = plan.workspace,
            .run = [this, plan](const Buffers& buffers, Executor& executor) {
              run(plan, buffers, executor);
            }};
  }

 private:
  struct Part {
    Part(GgufMatrix matrix, const ProductSpec& spec, const FilterShape& shape)
        : weights(std::move(matrix)),
          arithmetic(spec, shape, {}, {}, weights.layout.table()),
          panels(weights.layout.panel_count()) {}

    GgufMatrix weights;
    ProductArithmetic arithmetic;
    size_t panels;
  };

  struct Task {
    size_t part = 0;
    size_t panel;
    size_t panel_step = 0;  // To its next panel, if there is one.
    size_t row;
    float* scratch = nullptr;
  };

  struct Plan {
    size_t rows;
    size_t box_rows;
    size_t slab_stride;
    WorkspaceLayout workspace;
    std::vector<size_t> row_offsets;
  };

  void quantize_rows(const Plan& plan, const Buffers& buffers, Executor& executor) const {
    const size_t depth = layout().columns();
    const kernels::GgufTypeKernels& kernels = layout().kernels();
    parallel_ranges(executor, plan.rows, kQuantizeGrain / depth, [&](size_t row, size_t end, int) {
      for (; row < end; ++row) {
        kernels.quantize_row(static_cast<const float*>(buffers.inputs[0]) + row * depth, depth,
                             buffers.workspace + row * kernels.row_slab_bytes, plan.slab_stride);
      }
    });
  }

  void run(const Plan& plan, const Buffers& buffers, Executor& executor) const {
    if (is_integer_) quantize_rows(plan, buffers, executor);
    const size_t least_tasks = kLeastTasksPerThread * static_cast<size_t>(executor.threads());
    const bool streams = is_integer_ && plan.rows == 1 && panels_ >= kMostStreams * least_tasks;
    const auto tasks_of = [streams](const Part& part) {
      return streams ? ceil_div(part.panels, kMostStreams) : part.panels;
    };
    size_t box_tasks = 0;
    for (const Part& part : parts_) box_tasks += tasks_of(part);
    parallel_for(
        executor, ceil_div(plan.rows, plan.box_rows) * box_tasks, [&](size_t index, int thread) {
          Task task = {.panel = index % box_tasks, .row = index / box_tasks * plan.box_rows};
          while (task.panel >= (task.panel_step = tasks_of(parts_[task.part]))) {
            task.panel -= task.panel_step;
            ++task.part;
          }
          task.scratch =
              reinterpret_cast<float*>(plan.workspace.thread_part(buffers.workspace, thread));
          is_integer_ ? multiply_integers(plan, buffers, task)
                      : multiply_floats(plan, buffers, task);
        });
  }

  kernels::SumBlock output_of(const Plan& plan, const Buffers& buffers, const Task& task) const {
    const GgufLayout& shape = parts_[task.part].weights.layout;
    const size_t channel = task.panel * shape.panel_width();
    return {.sums = task.scratch,
            .sums_stride = shape.panel_width(),
            .rows = std::min(plan.box_rows, plan.rows - task.row),
            .first_channel = channel,
            .channels = std::min(shape.panel_width(), shape.rows() - channel),
            .first_output = task.row * shape.rows() + channel,
            .output_stride = shape.rows(),
            .output = buffers.outputs[task.part],
            .residual = buffers.inputs.size() > 1 ? buffers.inputs[1] : nullptr};
  }

  void multiply_integers(const Plan& plan, const Buffers& buffers, Task task) const {
    const auto& [weights, arithmetic, panels] = parts_[task.part];
    const kernels::GgufTypeKernels& kernels = weights.layout.kernels();
    const size_t panel_bytes = weights.layout.panel_bytes();
    kernels.multiply({.panel = weights.records(0) + task.panel * panel_bytes,
                      .panel_count = ceil_div(panels - task.panel, task.panel_step),
                      .panel_stride = task.panel_step * panel_bytes,
                      .depth = weights.layout.columns(),
                      .rows = buffers.workspace + task.row * kernels.row_slab_bytes,
                      .slab_stride = plan.slab_stride,
                      .row_count = std::min(plan.box_rows, plan.rows - task.row),
                      .sums = task.scratch});
    for (; task.panel < panels; task.panel += task.panel_step) {
      const kernels::SumBlock block = output_of(plan, buffers, task);
      const kernels::OutputStage& stage = arithmetic.stage(block.residual);
      stage.write(stage, block);
      task.scratch += block.sums_stride;
    }
  }

  void multiply_floats(const Plan& plan, const Buffers& buffers, const Task& task) const {
    const Part& part = parts_[task.part];
    const GgufLayout& shape = part.weights.layout;
    const kernels::SumBlock block = output_of(plan, buffers, task);
    const auto* rows = static_cast<const float*>(buffers.inputs[0]) + task.row * shape.columns();
    multiply_by_slabs(
        shape.table(),
        {reinterpret_cast<const std::byte*>(rows), plan.row_offsets.data(), shape.columns(),
         kSlabDepth, task.scratch, part.arithmetic.stage(block.residual), block},
        [&](size_t first, size_t steps, float* slab) {
          shape.kernels().dequantize(part.weights.records(task.panel, first), steps, slab);
          return std::span(part.weights.records(task.panel, first + steps),
                           shape.offset(0, kSlabDepth));
        });
  }

  bool is_integer_;
  std::deque<Part> parts_;
  size_t panels_ = 0;
};

class GgufMatMul final : public PreparedProduct {
 public:
  GgufMatMul(const GgufMatrix& weights, GgufArithmetic arithmetic, const ProductSpec& spec)
      : PreparedProduct(weights.layout.columns(), weights.layout.rows(), spec),
        products_(arithmetic) {
    products_.add(weights, spec);
  }

 private:
  Step plan(std::span<const Shape> /*inputs*/, const Shape& output) const override {
    return products_.step(rows_of(output));
  }

  GgufProducts products_;
};

class JoinedMatMul final : public Prepared {
 public:
  explicit JoinedMatMul(const std::vector<JoinedProduct>& products) {
    for (const auto& [weights, bias] : products) {
      products_.add(weights, {.input = {DType::f32}, .output = {DType::f32}, .bias = bias});
      all_outputs_ += weights.layout.rows();
    }
  }

  Step reshape(std::span<const Shape> inputs) const override {
    const auto depth = static_cast<int64_t>(products_.layout().columns());
    Shape first_output =
        matrix_output_shape(inputs[0], depth, static_cast<int64_t>(products_.layout().rows()));
    const int64_t elements = element_count(inputs[0]);
    Step step = elements > 0 ? products_.step(static_cast<size_t>(elements / depth))
                             : Step{.kernel = "empty", .run = [](const Buffers&, Executor&) {}};
    step.output_shape = std::move(first_output);
    step.operations = 2.0 * static_cast<double>(elements) * static_cast<double>(all_outputs_);
    return step;
  }

 private:
  GgufProducts products_{GgufArithmetic::integers};
  size_t all_outputs_ = 0;
};

}  // namespace

std::unique_ptr<PreparedProduct> prepare_gguf_matmul(const GgufMatrix& weights,
                                                     GgufArithmetic arithmetic,
                                                     const ProductSpec& spec) {
  return std::make_unique<GgufMatMul>(weights, arithmetic, spec);
}

bool can_join(const GgufLayout& a, const GgufLayout& b) {
  return a.kernels().quantize_row == b.kernels().quantize_row && a.columns() == b.columns();
}

std::unique_ptr<Prepared> prepare_joined_matmul(const std::vector<JoinedProduct>& products) {
  return std::make_unique<JoinedMatMul>(products);
}

}  // namespace lowbit::ops
