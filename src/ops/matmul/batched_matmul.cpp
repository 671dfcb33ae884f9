// The product of two inputs. A first pass packs each right matrix into the workspace, as if it were
// constant weights; the second is the usual one.
#include <algorithm>

#include "base/memory_account.h"
#include "base/parallel.h"
#include "kernels/vector_product/vector_product.h"
#include "ops/elementwise/broadcast.h"
#include "ops/matmul/gemm_schedule.h"
#include "ops/matmul/matmul.h"
#include "ops/matmul/matrix_packer.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

struct Dimensions {
  Shape batch;
  Strides a_strides;  // For each batch axis, in matrices; 0 where it is broadcast.
  Strides b_strides;
  size_t b_count;
  size_t rows;
  size_t depth;
  size_t columns;
  Shape output;
};

Dimensions match_shapes(const Shape& a, const Shape& b, bool transpose_b) {
  require(!a.empty() && !b.empty(), "a scalar is no matrix: the shapes are ", a, " and ", b);
  const auto batch_of = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - (shape.size() > 1 ? 2 : 1));
  };
  const int64_t rows = a.size() > 1 ? a[a.size() - 2] : 1;
  const int64_t columns = b.size() > 1 ? b[b.size() - (transpose_b ? 2 : 1)] : 1;
  const int64_t b_depth = b[b.size() - (transpose_b || b.size() == 1 ? 1 : 2)];
  require(a.back() == b_depth, "the shapes ", a, " and ", b, " do not multiply: ", a.back(),
          " columns meet ", b_depth, " rows");
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  Shape output = batch;
  if (a.size() > 1) output.push_back(rows);
  if (b.size() > 1) output.push_back(columns);
  return {batch,
          broadcast_strides(batch_of(a), batch.size()),
          broadcast_strides(batch_of(b), batch.size()),
          static_cast<size_t>(element_count(batch_of(b))),
          static_cast<size_t>(rows),
          static_cast<size_t>(b_depth),
          static_cast<size_t>(columns),
          output};
}

// The numbers of the left and the right matrix of a product.
std::pair<size_t, size_t> matrices_of(const Dimensions& dimensions, size_t product) {
  size_t a = 0;
  size_t b = 0;
  auto rest = static_cast<int64_t>(product);
  for (size_t axis = dimensions.batch.size(); axis-- > 0; rest /= dimensions.batch[axis]) {
    a += static_cast<size_t>(rest % dimensions.batch[axis] * dimensions.a_strides[axis]);
    b += static_cast<size_t>(rest % dimensions.batch[axis] * dimensions.b_strides[axis]);
  }
  return {a, b};
}

// Each left matrix is one row of f32, as in a decoder's step, and each right one is read once.
struct VectorProducts {
  Dimensions dimensions;
  bool is_transposed;
  const kernels::VectorProductKernels& kernels;

  void operator()(const Buffers& buffers, Executor& executor) const {
    constexpr size_t kTaskOutputs = 512;
    constexpr size_t kLeastTaskWeights = 16384;
    const size_t depth = dimensions.depth;
    const size_t columns = dimensions.columns;
    const size_t pieces = ceil_div(columns, kTaskOutputs);
    const auto run = [&](size_t task, size_t end, int /*thread*/) {
      for (; task < end; ++task) {
        const auto [a, b] = matrices_of(dimensions, task / pieces);
        const size_t first = task % pieces * kTaskOutputs;
        (is_transposed ? kernels.by_transposed : kernels.by_matrix)(
            {static_cast<const float*>(buffers.inputs[0]) + a * depth,
             static_cast<const float*>(buffers.inputs[1]) + b * depth * columns +
                 first * (is_transposed ? depth : 1),
             is_transposed ? depth : columns, depth, std::min(kTaskOutputs, columns - first),
             static_cast<float*>(buffers.outputs[0]) + task / pieces * columns + first});
      }
    };
    parallel_ranges(executor, static_cast<size_t>(element_count(dimensions.batch)) * pieces,
                    ceil_div(kLeastTaskWeights, depth * std::min(columns, kTaskOutputs)), run);
  }
};

ProductSpec product_spec(const BatchedMatMulSpec& spec) {
  return {.input = spec.a,
          .output = spec.output,
          .weight_scales = {spec.b.scale},
          .weight_zero_points = {spec.b.zero_point}};
}

class BatchedProduct {
 public:
  BatchedProduct(const BatchedMatMulSpec& spec, Dimensions dimensions, const kernels::Table& table)
      : spec_(spec),
        dimensions_(std::move(dimensions)),
        panels_({1, dimensions_.columns, 1, dimensions_.depth}, 1,
                is_8_bit(spec.b.type) ? DType::s8 : DType::f32, table.gemm),
        packer_(panels_, spec.b.type, spec.transpose_b, table),
        arithmetic_(product_spec(spec), panels_.shape(),
                    plain_zero_points(product_spec(spec), spec.b.type, panels_.shape()),
                    worst_filter_sums(), table),
        schedule_(matrix_geometry(static_cast<int64_t>(dimensions_.rows),
                                  static_cast<int64_t>(dimensions_.depth)),
                  panels_, arithmetic_, table),
        sums_size_(
            round_up((dimensions_.columns + kernels::kChannelSlack) * sizeof(int64_t), kAlignment)),
        matrix_size_(checked_add(round_up(panels_.size(), kAlignment), 2 * sums_size_)) {}

  WorkspaceLayout workspace() const {
    return {checked_mul(dimensions_.b_count, matrix_size_),
            std::max(schedule_.thread_workspace(), packer_.scratch_size())};
  }

  void run(const Buffers& buffers, Executor& executor) const {
    std::byte* scratch = workspace().thread_part(buffers.workspace, 0);
    parallel_for(executor, dimensions_.b_count * panels_.count(), [&](size_t index, int thread) {
      pack(buffers, index / panels_.count(), panels_[index % panels_.count()],
           scratch + static_cast<size_t>(thread) * packer_.scratch_size());
    });
    schedule_.run(
        static_cast<size_t>(element_count(dimensions_.batch)),
        [this, &buffers](size_t product) { return operands(buffers, product); }, scratch, executor);
  }

 private:
  struct PackedMatrix {
    int32_t* initial_sums;
    int64_t* wide_initial_sums;
    std::byte* weights;
  };

  std::vector<FilterSums> worst_filter_sums() const {
    const FilterSums worst = {.magnitude =
                                  checked_mul(static_cast<int64_t>(dimensions_.depth), 255)};
    return std::vector(dimensions_.columns, worst);
  }

  PackedMatrix packed_matrix(const Buffers& buffers, size_t matrix) const {
    std::byte* start = buffers.workspace + matrix * matrix_size_;
    return {reinterpret_cast<int32_t*>(start), reinterpret_cast<int64_t*>(start + sums_size_),
            start + 2 * sums_size_};
  }

  void pack(const Buffers& buffers, size_t matrix, const Panel& panel, std::byte* scratch) const {
    const size_t bytes = dimensions_.depth * dimensions_.columns * element_size(spec_.b.type);
    const PackedMatrix packed = packed_matrix(buffers, matrix);
    packer_.pack(static_cast<const std::byte*>(buffers.inputs[1]) + matrix * bytes, panel,
                 packed.weights, scratch);
    int32_t* initial = packed.initial_sums + panel.first_output;
    if (!arithmetic_.is_integer()) {
      std::fill_n(initial, panel.columns, 0);
      return;
    }
    int64_t* totals = packed.wide_initial_sums + panel.first_output;
    packer_.sum_columns(packed.weights, panel, totals);
    const int64_t zero_total =
        arithmetic_.weight_zero_points()[0] * static_cast<int64_t>(dimensions_.depth);
    for (size_t column = 0; column < panel.columns; ++column) {
      totals[column] = -arithmetic_.input_zero_point() * (totals[column] - zero_total);
      initial[column] = static_cast<int32_t>(totals[column]);
    }
  }

  GemmOperands operands(const Buffers& buffers, size_t product) const {
    const auto [a, b] = matrices_of(dimensions_, product);
    const size_t a_bytes = dimensions_.rows * dimensions_.depth * element_size(spec_.a.type);
    const size_t output_bytes =
        dimensions_.rows * dimensions_.columns * element_size(spec_.output.type);
    const PackedMatrix packed = packed_matrix(buffers, b);
    return {static_cast<const std::byte*>(buffers.inputs[0]) + a * a_bytes,
            nullptr,
            static_cast<std::byte*>(buffers.outputs[0]) + product * output_bytes,
            packed.weights,
            packed.initial_sums,
            packed.wide_initial_sums};
  }

  BatchedMatMulSpec spec_;
  Dimensions dimensions_;
  PanelLayout panels_;
  MatrixPacker packer_;
  ProductArithmetic arithmetic_;
  GemmSchedule schedule_;
  size_t sums_size_;
  size_t matrix_size_;
};

class PreparedBatchedMatMul final : public Prepared {
 public:
  PreparedBatchedMatMul(const BatchedMatMulSpec& spec, const kernels::Table& table)
      : spec_(spec), table_(table) {
    check_product(product_spec(spec), spec.b.type, {1, 1, 1, 1});
  }

  Step reshape(std::span<const Shape> inputs) const override {
    const DefaultFloatMode mode;
    Dimensions dimensions = match_shapes(inputs[0], inputs[1], spec_.transpose_b);
    const int64_t results = element_count(dimensions.output);
    Step step{
        .output_shape = dimensions.output,
        .kernel = text("batched-gemm/", table_.isa),
        .operations = 2.0 * static_cast<double>(results) * static_cast<double>(dimensions.depth),
        .run = [](const Buffers&, Executor&) {}};
    if (results == 0) return step;
    check_product(product_spec(spec_), spec_.b.type, {1, dimensions.columns, 1, dimensions.depth});
    const bool is_f32 =
        spec_.a.type == DType::f32 && spec_.b.type == DType::f32 && spec_.output.type == DType::f32;
    if (is_f32 && dimensions.rows == 1 && dimensions.depth > 0) {
      step.kernel = text("vector-product/", table_.isa);
      step.run = VectorProducts{std::move(dimensions), spec_.transpose_b, table_.vector_product};
      return step;
    }
    // The workspace will hold a right matrix, and the schedule's lists grow with its depth.
    check_memory_limit(checked_mul(dimensions.depth, dimensions.columns),
                       element_size(spec_.b.type));
    const auto product = std::make_shared<BatchedProduct>(spec_, std::move(dimensions), table_);
    step.workspace = product->workspace();
    step.run = [product](const Buffers& buffers, Executor& executor) {
      product->run(buffers, executor);
    };
    return step;
  }

 private:
  BatchedMatMulSpec spec_;
  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_batched_matmul(const BatchedMatMulSpec& spec,
                                                 const kernels::Table& table) {
  return std::make_unique<PreparedBatchedMatMul>(spec, table);
}

}  // namespace lowbit::ops
