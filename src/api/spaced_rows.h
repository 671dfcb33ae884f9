// Tensors whose rows have gaps between them. Steps take contiguous memory, so such rows are copied.
// Nothing here allocates.
#pragma once

#include <cstddef>

#include "lowbit/executor.h"
#include "lowbit/tensor.h"

namespace lowbit::api {

/// Whether the elements along the last axis are neighbours.
bool has_whole_rows(const Tensor& tensor);
/// Whether each axis steps over all that the shorter strides span, so that no elements coincide.
bool has_distinct_rows(const Tensor& tensor);

void gather_rows(const Tensor& from, std::byte* to, Executor& executor);
void scatter_rows(const std::byte* from, const Tensor& to, Executor& executor);

}  // namespace lowbit::api
