// Which elements a reduction combines, and in what order.
//
// The input is read in packets of 16 adjacent elements. If the last axis is kept, a packet holds
// one term for each of 16 results; if it is reduced, 16 terms of one result, combined at the end.
// The packets of one result are cut into blocks, each reduced in one chain. A long last axis that
// is reduced is cut into blocks on its own, and read in wider packets.
//
// The cuts depend on the reduced axes alone. That is why a kept axis of size 1 still separates its
// neighbours: a result must not change when a batch shrinks to one row.
#pragma once

#include <cstddef>
#include <vector>

#include "kernels/reduction/reduction.h"
#include "lowbit/tensor.h"
#include "tensor/strided.h"

namespace lowbit::ops {

/// Which of `kernels::CombinerKernels` reads the input.
enum class ReductionWalk : uint8_t { columns, rows, long_rows };

/// Calls of a kernel that share their tables; see `kernels::ReductionTask`.
struct ReductionJob {
  std::vector<CopyAxis> loops;  ///< One call at each position; from the input to the results.
  int64_t calls = 0;
  int64_t input_offset = 0;
  int64_t output_offset = 0;
  std::vector<kernels::ReductionItem> items;
  size_t item_size = 0;  ///< The elements that one item reads. Long rows need nothing below.
  std::vector<size_t> terms;
  size_t whole_terms = 0;
  size_t reach = 0;
};

/// The jobs write `blocks` rows of `outputs` results each.
struct ReductionPlan {
  size_t inputs = 0;
  size_t outputs = 0;
  size_t blocks = 0;
  ReductionWalk walk = ReductionWalk::columns;
  size_t short_width = 0;  ///< The lanes of the last packet along the last axis.
  std::vector<ReductionJob> jobs;
};

/// `reduced` has a flag for each axis of `shape`.
ReductionPlan plan_reduction(const Shape& shape, const std::vector<bool>& reduced);

}  // namespace lowbit::ops
