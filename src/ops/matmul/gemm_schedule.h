// Runs kernels/gemm over one input shape. A task is one box of pixels times one panel of weights;
// the tasks of a box are neighbours, so a thread stages and scans a box once for all its panels.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "kernels/gemm/gemm.h"
#include "ops/conv/boxes.h"
#include "ops/matmul/arithmetic.h"
#include "ops/matmul/panels.h"
#include "ops/step.h"

namespace lowbit::ops {

struct GemmOperands {
  const void* input;
  const void* residual;
  void* output;
  const std::byte* weights;
  const int32_t* initial_sums;
  const int64_t* wide_initial_sums;
  const kernels::OutputStage* stage = nullptr;  ///< In place of the arithmetic's.
  const int16_t* norm_limits = nullptr;         ///< From `PanelLayout::norm_limits`.
};

class GemmSchedule {
 public:
  /// `arithmetic` must outlive the schedule.
  GemmSchedule(const WindowGeometry& geometry, const PanelLayout& panels,
               const ProductArithmetic& arithmetic, const kernels::Table& table);

  size_t thread_workspace() const { return scratch_.size; }

  /// Computes `count` products of this shape. `workspace` has a part for each thread.
  void run(size_t count, const std::function<GemmOperands(size_t)>& operands, std::byte* workspace,
           Executor& executor) const;

 private:
  /// Consecutive steps, few enough that their part of a panel stays in the cache.
  struct Block {
    std::vector<kernels::Run> runs;
    size_t first_step = 0;
    size_t steps = 0;
  };

  /// Where the parts of a thread's workspace start.
  struct Scratch {
    size_t staging = 0;
    size_t widened = 0;
    size_t kept_sums = 0;
    size_t wide_sums = 0;
    size_t row_sums = 0;
    size_t outliers = 0;
    size_t packed_rows = 0;
    size_t packed_offsets = 0;
    size_t size = 0;
  };

  class Task;

  void split_into_blocks(size_t most_steps);
  void lay_out_scratch();
  bool packs_rows() const;

  const ProductArithmetic& arithmetic_;
  const kernels::GemmKernels& gemm_;
  PanelLayout panels_;
  Boxes boxes_;
  std::vector<size_t> pixel_offsets_;
  std::vector<Block> blocks_;
  size_t row_tasks_ = 0;  // For a single row, the first tasks take several panels each.
  Scratch scratch_;
};

/// The geometry under which a matrix product is a 1x1 convolution.
WindowGeometry matrix_geometry(int64_t rows, int64_t depth);

}  // namespace lowbit::ops
