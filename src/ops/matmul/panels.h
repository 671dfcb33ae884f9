// The packed form of the right matrix that kernels/gemm reads: [group][panel][step][column]. Each
// entry is the weights of one step: four s8, two s16, or one float in its own 32 or 16 bits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "base/arithmetic.h"
#include "kernels/gemm/gemm.h"
#include "ops/matmul/filters.h"
#include "ops/weight_buffer.h"
#include "tensor/dtype.h"

namespace lowbit::ops {

/// Some neighbouring output channels of one group.
struct Panel {
  size_t group;
  size_t first_output;
  size_t outputs;
  size_t columns;  ///< `outputs`, rounded up to whole vectors.
  size_t offset;   ///< In bytes.
};

inline Tensor filters_of(const Panel& panel, const Tensor& filters) {
  return plain_filters(filters, panel.first_output, panel.outputs);
}

class PanelLayout {
 public:
  /// `run_taps` neighbouring taps lie side by side in the input, and make one run. `type` is that
  /// of the plain filters.
  PanelLayout(const FilterShape& shape, size_t run_taps, DType type,
              const kernels::GemmKernels& gemm)
      : shape_(shape),
        run_taps_(run_taps),
        type_(type),
        lanes_(gemm.lanes),
        panel_columns_(gemm.panel_columns),
        group_panels_(ceil_div(shape.group_outputs, panel_columns_)),
        steps_(runs() * ceil_div(run_bytes(), kernels::kStepBytes)),
        group_bytes_(checked_mul(round_up(shape.group_outputs, lanes_), column_bytes())),
        size_(checked_mul(shape.groups, group_bytes_)) {}

  const FilterShape& shape() const { return shape_; }
  DType type() const { return type_; }
  /// Of the input, as the kernels read it.
  size_t element_size() const { return type_ == DType::s8 ? 1 : sizeof(float); }
  size_t entry_bytes() const { return lowbit::element_size(type_) == 2 ? 2 : kernels::kStepBytes; }
  size_t run_taps() const { return run_taps_; }
  size_t runs() const { return shape_.taps / run_taps_; }
  size_t run_bytes() const { return run_taps_ * shape_.group_inputs * element_size(); }
  size_t steps() const { return steps_; }
  size_t column_bytes() const { return steps_ * entry_bytes(); }
  size_t size() const { return size_; }

  size_t count() const { return shape_.groups * group_panels_; }
  Panel operator[](size_t index) const {
    const size_t group = index / group_panels_;
    const size_t column = index % group_panels_ * panel_columns_;
    const size_t outputs = std::min(panel_columns_, shape_.group_outputs - column);
    return {group, group * shape_.group_outputs + column, outputs,
            ceil_div(outputs, lanes_) * lanes_, group * group_bytes_ + column * column_bytes()};
  }

  /// Gives the plain filters of a panel's outputs, so that all need not be in memory at once.
  using Source = std::function<Tensor(const Panel&)>;

  WeightBuffer pack(const Source& source) const;
  /// From filters of any strides, whose first axis is the outputs; and back to plain ones.
  WeightBuffer pack(const Tensor& filters) const;
  Tensor unpack(const WeightBuffer& packed) const;

  /// What `GemmKernels::pack_rows` needs to know of the weights; empty where it is not used.
  WeightBuffer norm_limits(const Tensor& filters, const WeightBuffer& packed,
                           const kernels::GemmKernels& gemm) const;

  /// The kernel for float weights.
  kernels::GemmKernels::Multiply float_kernel(const kernels::GemmKernels& gemm) const {
    if (type_ == DType::f32) return gemm.multiply_floats;
    return type_ == DType::f16 ? gemm.multiply_by_f16 : gemm.multiply_by_bf16;
  }

  kernels::GemmKernels::Multiply single_row_kernel(const kernels::GemmKernels& gemm) const {
    if (type_ == DType::s8) return gemm.single_row.integers;
    if (type_ == DType::f32) return gemm.single_row.floats;
    return type_ == DType::f16 ? gemm.single_row.by_f16 : gemm.single_row.by_bf16;
  }

  /// Has `job`, which reads `bytes` from `start` on, fetch what follows them. Jobs run in the order
  /// of their memory, and the next box starts over.
  void prefetch_after(const std::byte* packed, size_t start, size_t bytes,
                      kernels::PanelJob& job) const {
    const size_t next = start + bytes < size() ? start + bytes : 0;
    job.upcoming = packed + next;
    job.upcoming_bytes = std::min(bytes, size() - next);
  }

 private:
  std::string recipe() const;
  WeightBuffer pack_columns(const Tensor& filters) const;

  FilterShape shape_;
  size_t run_taps_;
  DType type_;
  size_t lanes_;
  size_t panel_columns_;
  size_t group_panels_;
  size_t steps_;
  size_t group_bytes_;
  size_t size_;
};

}  // namespace lowbit::ops
