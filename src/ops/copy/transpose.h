// Permuting the axes of a tensor of any rank.
#pragma once

#include <memory>
#include <vector>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

struct TransposeSpec {
  DType type = DType::f32;  ///< Any but the packed ones.
  std::vector<int> order;   ///< The output's axis `i` is the input's axis `order[i]`.
};

/// The step's input and output must not overlap.
std::unique_ptr<Prepared> prepare_transpose(const TransposeSpec& spec,
                                            const kernels::Table& table = kernels::active());

/// A step that copies a strided view of its input, of a type that is not packed, to its output.
Step strided_copy_step(DType type, const Shape& shape, const Strides& strides, int64_t first_byte,
                       const kernels::Table& table = kernels::active());

/// The stored elements of `source` without gaps: a view if it has none, otherwise a copy. Faster
/// than `Tensor::contiguous` on permuted views.
Tensor row_major(const Tensor& source, Executor& executor);

}  // namespace lowbit::ops
