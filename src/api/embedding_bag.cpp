#include "lowbit/embedding_bag.h"

#include <numeric>

#include "api/executors.h"
#include "api/spaced_rows.h"
#include "api/spare_workspace.h"
#include "base/entry_point.h"
#include "base/float_mode.h"
#include "ops/element_types.h"
#include "ops/elementwise/cast.h"
#include "ops/embedding/embedding_bag.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"

namespace lowbit {
namespace {

constexpr const char* kBagName = "EmbeddingBag";

ops::BagMode bag_mode(Reduce mode) {
  require(mode == Reduce::sum || mode == Reduce::mean || mode == Reduce::max,
          "the mode must be sum, mean or max");
  if (mode == Reduce::sum) return ops::BagMode::sum;
  return mode == Reduce::mean ? ops::BagMode::mean : ops::BagMode::max;
}

// `copy` holds the elements if the tensor has gaps.
ops::IndexList index_list(const Tensor& tensor, const char* role, std::optional<Tensor>& copy) {
  require(tensor.dtype() == DType::s32 || tensor.dtype() == DType::s64, "the type of the ", role,
          " is ", tensor.dtype(), ", but must be s32 or s64");
  const Tensor& dense = tensor.is_contiguous() ? tensor : copy.emplace(tensor.contiguous());
  return {dense.dtype(), dense.raw_data(), static_cast<size_t>(dense.size())};
}

void check_apart(const Tensor& output, const Tensor* other, const char* role) {
  require(other == nullptr || !overlap(address_range(output), address_range(*other)),
          "the output overlaps the ", role);
}

}  // namespace

struct EmbeddingBag::State {
  State(const Tensor& given, const EmbeddingBagOptions& options)
      : owner(given),
        table(ops::table_view(given, options.bits)),
        spec{.mode = bag_mode(options.mode),
             .has_last_offset = options.include_last_offset,
             .output = options.output},
        remapping_owner(options.remapping) {
    require(ops::is_vector_float(options.output), "the output is ", options.output,
            ", but must be f32 or f16");
    if (options.remapping) {
      require(options.remapping->rank() == 1, "the remapping has shape ",
              options.remapping->shape(), ", but must be a vector");
      remapping = index_list(*options.remapping, "remapping", remapping_owner);
      zero_row = AlignedBuffer::zeroed(table.layout.block_bytes);
    }
    if (!options.padding_index) return;
    const int64_t count = options.remapping ? options.remapping->size() : table.rows;
    const int64_t index = *options.padding_index;
    require(index >= -count && index < count, "the padding index ", index, " is out of range for ",
            count, " rows");
    (options.remapping ? remapped_padding : spec.padding) = index < 0 ? index + count : index;
  }

  Shape output_shape(const Bags& bags) const {
    return ops::bag_output_shape(spec, static_cast<int64_t>(table.layout.columns),
                                 bags.indices.shape(),
                                 bags.offsets ? &bags.offsets->shape() : nullptr,
                                 bags.weights ? &bags.weights->shape() : nullptr);
  }

  void check_output(const Bags& bags, const Tensor& output) const {
    const Shape shape = output_shape(bags);
    require(output.dtype() == spec.output && output.shape() == shape, "the output is ",
            output.dtype(), " ", output.shape(), ", but must be ", spec.output, " ", shape);
    require(
        output.is_contiguous() ||
            (output.rank() == 2 && api::has_whole_rows(output) && api::has_distinct_rows(output)),
        "the output must be contiguous, or a matrix with gaps between its rows, but has strides ",
        output.strides());
    check_apart(output, &owner, "table");
    check_apart(output, &bags.indices, "indices");
    check_apart(output, bags.offsets ? &*bags.offsets : nullptr, "offsets");
    check_apart(output, bags.weights ? &*bags.weights : nullptr, "weights");
    check_apart(output, remapping_owner ? &*remapping_owner : nullptr, "remapping");
  }

  void run(const Bags& bags, const Tensor& output, Executor& executor) const {
    api::check_executor(executor);
    std::optional<Tensor> copies[3];
    const auto columns = static_cast<int64_t>(table.layout.columns);
    ops::BagOperands operands = {
        .indices = index_list(bags.indices, "indices", copies[0]),
        .bags = static_cast<size_t>(output.size() / columns),
        .output = output.raw_data(),
        .output_stride = (output.is_contiguous() ? columns : output.strides()[0]) *
                         static_cast<ptrdiff_t>(element_size(spec.output))};
    if (bags.offsets) operands.offsets = index_list(*bags.offsets, "offsets", copies[1]);
    if (const std::optional<Tensor>& weights = bags.weights) {
      require(spec.mode == ops::BagMode::sum, "weights need the mode sum");
      require(ops::is_vector_float(weights->dtype()), "the weights are ", weights->dtype(),
              ", but must be f32 or f16");
      const bool is_ready = weights->dtype() == DType::f32 && weights->is_contiguous();
      if (!is_ready) copies[2] = ops::cast_to(*weights, DType::f32).contiguous();
      operands.weights = (is_ready ? *weights : *copies[2]).data<float>();
    }
    const api::SpareWorkspace rows(
        remapping_owner ? checked_mul(operands.indices.count, sizeof(int64_t)) : 0);
    if (remapping_owner) {
      ops::remap_indices(operands.indices, remapping, remapped_padding, table.rows,
                         reinterpret_cast<int64_t*>(rows.data()));
      operands.indices = {DType::s64, rows.data(), operands.indices.count};
      operands.zero_row = zero_row.data();
    }
    ops::run_bags(table, spec, operands, executor);
  }

  Tensor owner;
  ops::BagTable table;
  ops::BagSpec spec;
  std::optional<Tensor> remapping_owner;
  ops::IndexList remapping;
  int64_t remapped_padding = -1;
  AlignedBuffer zero_row;
};

EmbeddingBag::EmbeddingBag(const Tensor& table, const EmbeddingBagOptions& options)
    : state_(entry_point(kBagName, [&] { return std::make_shared<State>(table, options); })) {}

int64_t EmbeddingBag::columns() const noexcept {
  return static_cast<int64_t>(state_->table.layout.columns);
}

Tensor EmbeddingBag::operator()(const Bags& bags, Executor& executor) const {
  const DefaultFloatMode mode;
  return entry_point(kBagName, [&] {
    Tensor output = Tensor::empty(state_->spec.output, state_->output_shape(bags));
    state_->run(bags, output, executor);
    return output;
  });
}

void EmbeddingBag::run(const Bags& bags, const Tensor& output, Executor& executor) const {
  const DefaultFloatMode mode;
  entry_point(kBagName, [&] {
    state_->check_output(bags, output);
    state_->run(bags, output, executor);
  });
}

Tensor pack_embeddings(const Tensor& table, int bits, Executor& executor) {
  const DefaultFloatMode mode;
  return entry_point("pack_embeddings", [&] {
    api::check_executor(executor);
    return ops::fused_rows(table, bits, executor);
  });
}

Tensor unpack_embeddings(const Tensor& packed, int bits, Executor& executor) {
  return entry_point("unpack_embeddings", [&] {
    api::check_executor(executor);
    const ops::BagTable table = ops::table_view(packed, bits);
    const auto rows = static_cast<size_t>(table.rows);
    Tensor values =
        Tensor::empty(DType::f32, {table.rows, static_cast<int64_t>(table.layout.columns)});
    const Tensor indices = Tensor::empty(DType::s64, {table.rows});
    std::iota(indices.data<int64_t>(), indices.data<int64_t>() + rows, 0);
    ops::run_bags(table, {},
                  {.indices = {DType::s64, indices.raw_data(), rows},
                   .bags = rows,
                   .output = values.raw_data(),
                   .output_stride = static_cast<ptrdiff_t>(table.layout.columns * sizeof(float))},
                  executor);
    return values;
  });
}

}  // namespace lowbit
