// A task is one box of rows times a few panels.
#include "ops/matmul/gguf_matmul.h"

#include <algorithm>
#include <deque>

#include "base/parallel.h"
#include "ops/matmul/arithmetic.h"
#include "ops/matmul/slab_product.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

using kernels::kSlabDepth;

// Enough rows to repay unpacking a panel, and few enough to stay in the second-level cache.
constexpr size_t kGgufBoxRows = 128;
// The least weights of a task with one row.
constexpr size_t kTaskBytes = size_t{16} << 10;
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
    parts_.emplace_back(weights, spec, shape, panels_);
    panels_ += weights.layout.panel_count();
  }

  const GgufLayout& layout() const { return parts_.front().weights.layout; }

  /// A second input of the step is a residual.
  Step step(size_t rows) const {
    const size_t depth = layout().columns();
    const size_t width = layout().panel_width();
    Plan plan = {.rows = rows,
                 .box_rows = std::min(rows, round_up(even_part(rows, kGgufBoxRows), 4)),
                 .task_panels = ceil_div(kTaskBytes, rows * layout().offset(1)),
                 .slab_stride = checked_mul(rows, layout().kernels().row_slab_bytes)};
    plan.workspace = {is_integer_ ? checked_mul(ceil_div(depth, kSlabDepth), plan.slab_stride) : 0,
                      (plan.box_rows + (is_integer_ ? 0 : kSlabDepth)) * width * sizeof(float)};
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
    Part(GgufMatrix matrix, const ProductSpec& spec, const FilterShape& shape, size_t first)
        : weights(std::move(matrix)),
          arithmetic(spec, shape, {}, {}, weights.layout.table()),
          first_panel(first) {}

    GgufMatrix weights;
    ProductArithmetic arithmetic;
    size_t first_panel;
  };

  struct Plan {
    size_t rows;
    size_t box_rows;
    size_t task_panels;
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
    const size_t box_tasks = ceil_div(panels_, plan.task_panels);
    const size_t tasks = ceil_div(plan.rows, plan.box_rows) * box_tasks;
    parallel_for(executor, tasks, [&](size_t task, int thread) {
      auto* scratch =
          reinterpret_cast<float*>(plan.workspace.thread_part(buffers.workspace, thread));
      const size_t first = task % box_tasks * plan.task_panels;
      size_t index = 0;
      for (size_t panel = first; panel < std::min(first + plan.task_panels, panels_); ++panel) {
        while (index + 1 < parts_.size() && parts_[index + 1].first_panel <= panel) ++index;
        multiply(plan, buffers, index, panel - parts_[index].first_panel,
                 task / box_tasks * plan.box_rows, scratch);
      }
    });
  }

  void multiply(const Plan& plan, const Buffers& buffers, size_t index, size_t panel, size_t row,
                float* scratch) const {
    const GgufMatrix& weights = parts_[index].weights;
    const GgufLayout& shape = weights.layout;
    const size_t channel = panel * shape.panel_width();
    const kernels::SumBlock block = {
        .sums = scratch,
        .sums_stride = shape.panel_width(),
        .rows = std::min(plan.box_rows, plan.rows - row),
        .first_channel = channel,
        .channels = std::min(shape.panel_width(), shape.rows() - channel),
        .first_output = row * shape.rows() + channel,
        .output_stride = shape.rows(),
        .output = buffers.outputs[index],
        .residual = buffers.inputs.size() > 1 ? buffers.inputs[1] : nullptr};
    const kernels::OutputStage& stage = parts_[index].arithmetic.stage(block.residual);
    const kernels::GgufTypeKernels& kernels = shape.kernels();
    if (is_integer_) {
      kernels.multiply({.panel = weights.records(panel),
                        .depth = shape.columns(),
                        .rows = buffers.workspace + row * kernels.row_slab_bytes,
                        .slab_stride = plan.slab_stride,
                        .row_count = block.rows,
                        .sums = scratch});
      return stage.write(stage, block);
    }
    const auto* rows =
        static_cast<const std::byte*>(buffers.inputs[0]) + row * shape.columns() * sizeof(float);
    multiply_by_slabs(
        shape.table(),
        {rows, plan.row_offsets.data(), shape.columns(), kSlabDepth, scratch, stage, block},
        [&](size_t first, size_t steps, float* slab) {
          kernels.dequantize(weights.records(panel, first), steps, slab);
          return std::span<const std::byte>();  // The kernel has asked for them.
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
