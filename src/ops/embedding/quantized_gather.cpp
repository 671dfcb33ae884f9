#include "ops/embedding/quantized_gather.h"

#include "base/memory_account.h"
#include "base/parallel.h"
#include "kernels/quantize/quantize.h"
#include "ops/copy/copying.h"
#include "ops/elementwise/cast.h"
#include "ops/packing_memo.h"
#include "ops/weight_buffer.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

template <typename T>
WeightBuffer padded_list(const std::vector<T>& values) {
  AlignedBuffer list = AlignedBuffer::zeroed((values.size() + kernels::kParamPadding) * sizeof(T));
  std::copy(values.begin(), values.end(), list.as<T>());
  return WeightBuffer(std::move(list));
}

template <typename T>
WeightBuffer padded_list(const Tensor& values) {
  return memoized({values}, text("padded list ", dtype_of<T>()),
                  [&] { return padded_list(elements_as<T>(values)); });
}

class QuantizedGather final : public Prepared {
 public:
  QuantizedGather(const QuantizedMatrix& matrix, DType index_type, DType output,
                  const kernels::Table& table)
      : convert_(table.quantize),
        narrow_(DType::f32, output, table),
        index_type_(index_type),
        output_(output),
        level_type_(matrix.levels.dtype()),
        rows_(matrix.rows()),
        row_levels_(static_cast<size_t>(matrix.levels.shape()[1])),
        levels_(WeightBuffer::copy_of(bytes_of(matrix.levels.contiguous()))),
        columns_(static_cast<size_t>(matrix.columns)),
        // A row of floats, and one of unpacked levels with the one before it.
        workspace_{.per_thread = columns_ * (sizeof(float) + 1) + 1},
        tile_rows_(static_cast<size_t>(matrix.tile_rows)),
        run_(static_cast<size_t>(matrix.tile_columns)),
        row_tiles_(ceil_div(columns_, run_)),
        scales_(padded_list<float>(matrix.scales)),
        quotients_(kernels::kLongRun + kernels::kParamPadding) {
    check_memory(row_tiles_, sizeof(int32_t));
    // Without zero points of their own, all rows share one list.
    zero_points_ = matrix.zero_points
                       ? padded_list<int32_t>(*matrix.zero_points)
                       : padded_list(std::vector(row_tiles_, matrix.default_zero_point));
    zero_point_stride_ = matrix.zero_points ? row_tiles_ : 0;
    for (size_t i = 0; i < quotients_.size(); ++i) quotients_[i] = static_cast<int32_t>(i / run_);
  }

  Step reshape(std::span<const Shape> inputs) const override {
    const auto count = static_cast<size_t>(element_count(inputs[0]));
    Step step{.output_shape = inputs[0],
              .kernel = "quantized-gather",
              .workspace = workspace_,
              .checks_indices = true};
    step.output_shape.push_back(static_cast<int64_t>(columns_));
    step.run = [this, count](const Buffers& buffers, Executor& executor) {
      Indices(index_type_, buffers.inputs[0]).check(count, rows_);
      if (columns_ == 0) return;
      constexpr size_t kGrain = 8192;
      parallel_ranges(executor, count, kGrain / columns_,
                      [&](size_t begin, size_t end, int thread) {
                        for (size_t item = begin; item < end; ++item)
                          write_row(buffers, item, thread);
                      });
    };
    return step;
  }

 private:
  void write_row(const Buffers& buffers, size_t item, int thread) const {
    const size_t row = Indices(index_type_, buffers.inputs[0]).on_axis(item, rows_);
    auto* floats = reinterpret_cast<float*>(workspace_.thread_part(buffers.workspace, thread));
    const size_t first = row * row_levels_;
    const auto* levels = levels_.as<uint8_t>();
    const bool is_signed = level_type_ == DType::s4 || level_type_ == DType::s8;
    if (is_4_bit(level_type_)) {
      auto* unpacked = reinterpret_cast<uint8_t*>(floats + columns_);
      convert_.unpack_4_bit(levels + first / 2, unpacked, first % 2 + columns_, is_signed);
      levels = unpacked + first % 2;
    } else {
      levels += first;
    }
    if (output_ == DType::f32) floats = static_cast<float*>(buffers.outputs[0]) + item * columns_;
    convert_.dequantize(
        levels, is_signed ? DType::s8 : DType::u8, floats, columns_,
        {.scales = scales_.as<float>() + row / tile_rows_ * row_tiles_,
         .zero_points = zero_points_.as<int32_t>() + row / tile_rows_ * zero_point_stride_,
         .run = run_,
         .quotients = quotients_.data()});
    if (output_ == DType::f32) return;
    narrow_(floats, static_cast<Half*>(buffers.outputs[0]) + item * columns_, columns_);
  }

  const kernels::QuantizeKernels& convert_;
  Converter narrow_;
  DType index_type_;
  DType output_;
  DType level_type_;
  int64_t rows_;
  size_t row_levels_;
  WeightBuffer levels_;
  size_t columns_;
  WorkspaceLayout workspace_;
  size_t tile_rows_;
  size_t run_;
  size_t row_tiles_;
  WeightBuffer scales_;
  std::vector<int32_t> quotients_;
  WeightBuffer zero_points_;
  size_t zero_point_stride_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_quantized_gather(const QuantizedMatrix& matrix, DType index_type,
                                                   DType output, const kernels::Table& table) {
  check_matrix(matrix);
  QuantizedMatrix readable = matrix;
  if (bit_width(matrix.levels.dtype()) ==
      2) {  // Only wider levels have a kernel that unpacks them.
    readable.levels = Tensor::empty(DType::s4, matrix.levels.shape());
    cast_elements(matrix.levels, DType::s4, readable.levels.raw_data());
  }
  return std::make_unique<QuantizedGather>(readable, index_type, output, table);
}

}  // namespace lowbit::ops
