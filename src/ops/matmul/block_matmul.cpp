// A task is one box of rows times one panel. A lone row multiplies the weights as it unpacks them.
// More rows share the unpacking: a slab of the panel is dequantized for the float GEMM.
#include "ops/matmul/block_matmul.h"

#include "base/parallel.h"
#include "kernels/gemm/gemm.h"
#include "kernels/staging/staging.h"
#include "ops/matmul/arithmetic.h"
#include "ops/matmul/block_panels.h"
#include "ops/matmul/slab_product.h"
#include "ops/quantize/row_params.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

// Enough rows to repay dequantizing a panel, and few enough to stay in the second-level cache.
constexpr size_t kBoxRows = 192;
// A slab of floats that stays in the first-level cache.
constexpr size_t kSlabBytes = size_t{32} << 10;
// Longer blocks are cut into pieces of this length, each with a copy of the scale.
constexpr size_t kLongBlock = 128;
// The input elements that repay waking a thread.
constexpr size_t kGrain = 4096;

bool takes_integers(const QuantizedMatrix& weights, BlockArithmetic arithmetic) {
  return arithmetic == BlockArithmetic::integers &&
         std::min(weights.tile_columns, weights.columns) <= int64_t{kernels::kLongestIntegerBlock};
}

size_t block_size(const QuantizedMatrix& weights, bool integers) {
  const auto depth = static_cast<size_t>(weights.columns);
  const size_t size =
      std::max<size_t>(std::min(static_cast<size_t>(weights.tile_columns), depth), 1);
  const bool can_cut = !integers && (size == depth || size % kLongBlock == 0);
  return can_cut ? std::min(size, kLongBlock) : size;
}

// The kernels leave float sums, whatever the input.
ProductSpec with_float_input(ProductSpec spec) {
  if (is_8_bit(spec.input.type)) spec.input = {};
  return spec;
}

class BlockMatMul final : public PreparedProduct {
 public:
  BlockMatMul(const QuantizedMatrix& weights, const FilterShape& shape, BlockArithmetic arithmetic,
              const ProductSpec& spec, const kernels::Table& table)
      : PreparedProduct(shape.depth(), shape.outputs(), spec),
        table_(table),
        arithmetic_(with_float_input(spec), shape, {}, {}, table),
        input_(spec.input),
        is_f16_(spec.input.type == DType::f16),
        is_integer_(takes_integers(weights, arithmetic)),
        rounds_weights_(arithmetic == BlockArithmetic::rounded_weights),
        panels_(weights, block_size(weights, is_integer_), is_8_bit(input_.type), table),
        format_(panels_.format()),
        slab_blocks_(even_part(panels_.blocks(), kSlabBytes / (panels_.width() * sizeof(float)) /
                                                     format_.block_size)) {}

  Tensor unpack() const override { return panels_.levels(); }

  QuantParams params(size_t block) const {
    std::vector<double> scales;
    std::vector<int64_t> zero_points;
    for (size_t row = 0; row < outputs(); ++row) {
      for (size_t column = 0; column < format_.depth; column += block) {
        const auto [scale, zero_point] = panels_.params(row, column);
        scales.push_back(scale);
        zero_points.push_back(static_cast<int64_t>(zero_point));
      }
    }
    return QuantParams::per_block(std::move(scales), std::move(zero_points), 1,
                                  static_cast<int64_t>(block));
  }

 private:
  enum class Method : uint8_t { row_by_row, slabs, integers };

  struct Plan {
    Method method;
    size_t rows;
    size_t box_rows;
    size_t row_bytes;  // As the kernels read a row.
    std::vector<size_t> row_offsets;
    WorkspaceLayout workspace;
  };

  Step plan(std::span<const Shape> /*inputs*/, const Shape& output) const override {
    const size_t rows = rows_of(output);
    const bool is_direct = format_.depth == 0 || (rows == 1 && !rounds_weights_);
    Plan plan{.method = is_integer_ ? Method::integers
                        : is_direct ? Method::row_by_row
                                    : Method::slabs,
              .rows = rows,
              .box_rows = even_part(rows, kBoxRows),
              .row_bytes = is_integer_ ? panels_.blocks() *
                                             (sizeof(kernels::RowBlockHead) + format_.padded_size)
                                       : format_.depth * sizeof(float)};
    for (size_t row = 0; row < plan.box_rows; ++row) {
      plan.row_offsets.push_back(row * plan.row_bytes);
    }
    plan.workspace = {is_integer_ || is_f16_ ? checked_mul(rows, plan.row_bytes) : 0,
                      checked_mul(scratch_floats(plan), sizeof(float))};
    const char* name = is_integer_ ? "integer" : is_direct ? "row" : "gemm";
    return {.kernel = text("w", format_.bits, "-", name, "/", table_.isa),
            .workspace = plan.workspace,
            .run = [this, plan](const Buffers& buffers, Executor& executor) {
              run(plan, buffers, executor);
            }};
  }

  size_t scratch_floats(const Plan& plan) const {
    if (is_integer_) return is_f16_ ? format_.depth : 0;
    const size_t slab = plan.method == Method::slabs ? slab_blocks_ * format_.block_size : 0;
    return checked_mul(plan.box_rows + slab, panels_.width());
  }

  const kernels::OutputStage* stage_of(const kernels::SumBlock& block) const {
    return &arithmetic_.stage(block.residual);
  }

  static float* scratch_of(const Plan& plan, const Buffers& buffers, int thread) {
    return reinterpret_cast<float*>(plan.workspace.thread_part(buffers.workspace, thread));
  }

  void copy_row(const Buffers& buffers, size_t row, std::byte* to) const {
    const auto* params =
        buffers.inputs.size() > 1 ? static_cast<const RowParams*>(buffers.inputs[1]) : nullptr;
    const uint8_t flip = sign_flip(input_.type) ^ 0x80;
    const int32_t zero_point = params ? params->zero_point(row) : input_.zero_point;
    table_.block_product.copy_row(
        format_, static_cast<const uint8_t*>(buffers.inputs[0]) + row * format_.depth, flip,
        params ? params->scale(row) : input_.scale, zero_point - flip, to);
  }

  // Returns the rows in the form that the kernels read.
  const std::byte* stage_rows(const Plan& plan, const Buffers& buffers, Executor& executor) const {
    if (!is_integer_ && !is_f16_) return static_cast<const std::byte*>(buffers.inputs[0]);
    const size_t depth = format_.depth;
    const auto stage = [&](size_t begin, size_t end, int thread) {
      for (size_t row = begin; row < end; ++row) {
        std::byte* to = buffers.workspace + row * plan.row_bytes;
        if (is_8_bit(input_.type)) {
          copy_row(buffers, row, to);
          continue;
        }
        float* widened =
            is_integer_ ? scratch_of(plan, buffers, thread) : reinterpret_cast<float*>(to);
        if (is_f16_) {
          table_.staging.from_f16(static_cast<const Half*>(buffers.inputs[0]) + row * depth,
                                  widened, depth);
        }
        if (!is_integer_) continue;
        table_.block_product.quantize_row(
            format_, is_f16_ ? widened : static_cast<const float*>(buffers.inputs[0]) + row * depth,
            to);
      }
    };
    parallel_ranges(executor, plan.rows, kGrain / std::max<size_t>(depth, 1), stage);
    return buffers.workspace;
  }

  void run(const Plan& plan, const Buffers& buffers, Executor& executor) const {
    const std::byte* all_rows = stage_rows(plan, buffers, executor);
    const size_t tasks = ceil_div(plan.rows, plan.box_rows) * panels_.count();
    parallel_for(executor, tasks, [&](size_t task, int thread) {
      const size_t panel = task % panels_.count();
      const size_t row = task / panels_.count() * plan.box_rows;
      const size_t channel = panel * panels_.width();
      float* scratch = scratch_of(plan, buffers, thread);
      const kernels::SumBlock block = {.sums = scratch,
                                       .sums_stride = panels_.width(),
                                       .rows = std::min(plan.box_rows, plan.rows - row),
                                       .first_channel = channel,
                                       .channels = std::min(panels_.width(), outputs() - channel),
                                       .first_output = row * outputs() + channel,
                                       .output_stride = outputs(),
                                       .output = buffers.outputs[0],
                                       .residual = residual(buffers)};
      const std::byte* rows = all_rows + row * plan.row_bytes;
      if (plan.method == Method::slabs) return multiply_slabs(plan, rows, panel, block, scratch);
      if (plan.method == Method::row_by_row)
        return multiply_each(plan, rows, panel, block, scratch);
      table_.block_product.multiply_quantized(
          format_, {rows, plan.row_bytes, panels_.record(panel), stage_of(block), block});
    });
  }

  void multiply_each(const Plan& plan, const std::byte* rows, size_t panel,
                     const kernels::SumBlock& block, float* sums) const {
    for (size_t row = 0; row < block.rows; ++row) {
      table_.block_product.multiply_row(format_, panels_.record(panel),
                                        reinterpret_cast<const float*>(rows + row * plan.row_bytes),
                                        sums + row * panels_.width());
    }
    stage_of(block)->write(*stage_of(block), block);
  }

  void multiply_slabs(const Plan& plan, const std::byte* rows, size_t panel,
                      const kernels::SumBlock& block, float* sums) const {
    const size_t size = format_.block_size;
    multiply_by_slabs(table_,
                      {rows, plan.row_offsets.data(), format_.depth, slab_blocks_ * size, sums,
                       *stage_of(block), block},
                      [&](size_t first, size_t steps, float* slab) {
                        table_.block_product.dequantize(format_,
                                                        panels_.record(panel, first / size), steps,
                                                        rounds_weights_, slab);
                        return std::span(panels_.record(panel, ceil_div(first + steps, size)),
                                         slab_blocks_ * format_.record_bytes);
                      });
  }

  const kernels::Table& table_;
  ProductArithmetic arithmetic_;
  Encoding input_;
  bool is_f16_;
  bool is_integer_;
  bool rounds_weights_;
  BlockPanels panels_;
  const kernels::BlockFormat& format_;
  size_t slab_blocks_;
};

}  // namespace

std::unique_ptr<PreparedProduct> prepare_block_matmul(const QuantizedMatrix& weights,
                                                      BlockArithmetic arithmetic,
                                                      const ProductSpec& spec,
                                                      const kernels::Table& table) {
  const DefaultFloatMode mode;
  check_matrix(weights);
  const FilterShape shape = {1, static_cast<size_t>(weights.rows()), 1,
                             static_cast<size_t>(weights.columns)};
  if (is_8_bit(spec.input.type)) {
    check_encoding(spec.input, "the input");
    constexpr int64_t kLongest = kernels::kLongestIntegerBlock / 2;
    require(std::min(weights.tile_columns, weights.columns) <= kLongest,
            "with an 8-bit input, a block may have at most ", kLongest, " weights");
  }
  check_product(with_float_input(spec), DType::f32, shape);
  return std::make_unique<BlockMatMul>(weights, shape, arithmetic, spec, table);
}

QuantParams block_params(const PreparedProduct& product, int64_t block_size) {
  return static_cast<const BlockMatMul&>(product).params(static_cast<size_t>(block_size));
}

}  // namespace lowbit::ops
