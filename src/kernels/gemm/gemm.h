// The matrix product behind dense convolutions and MatMul, in f32 and in u8 x s8.
//
// A row of the left matrix is never gathered. It is a few runs of contiguous bytes at fixed
// distances from the row's start, which describes a convolution's window as well as a plain row.
// Both types advance in steps of four bytes: one float, or four 8-bit values. The right matrix is
// packed in panels of columns, as [step][column][4 bytes], or [2 bytes] for f16 and bf16.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/output_stage/output_stage.h"

namespace lowbit::kernels {

inline constexpr size_t kStepBytes = 4;

/// A run is read in whole steps; the weights under the excess bytes are zero.
struct Run {
  size_t offset;
  size_t bytes;
};

struct LeftRows {
  const std::byte* base;
  const size_t* offsets;
  size_t count;
  const Run* runs;
  size_t run_count;
  size_t steps;  ///< Of all runs together.
};

/// A step of one row at which the quick dot product may saturate.
struct HotStep {
  uint32_t row;
  uint32_t step;
  int32_t bytes;
};

/// What a scan of some rows found. The caller provides the memory.
struct HotRows {
  HotStep* steps;  ///< By row.
  size_t capacity;
  std::byte* lowered;  ///< Room for all steps of all rows.
  size_t* lowered_offsets;
  size_t count = 0;
  /// If not 0, the quick loop reads `lowered`: each byte less this, modulo 256. A step with a byte
  /// that wrapped is hot.
  uint8_t shift = 0;
};

struct PanelJob {
  LeftRows rows;
  const std::byte* weights;
  size_t vectors;  ///< The panel's width.
  /// What each row's sums start from; null to go on from those in `kept_sums`.
  const void* initial_sums;
  /// [row][panel_columns]. Receives the sums if `stage` is null.
  int32_t* kept_sums;
  const OutputStage* stage;
  SumBlock output;  ///< For the first row. Its sums and row count are not read.
  /// If not null, each sum is lessened by its row's `row_sums` times its column's zero point.
  const int32_t* row_sums;
  const int32_t* weight_zero_points;
  const HotRows* hot;
  /// For 16-bit weights: room for them as f32, or null. If there are many rows, their first
  /// tile fills it as it goes, and the others then need not widen.
  std::byte* widened;
  /// The weights of the next job, fetched into cache during this one.
  const std::byte* upcoming;
  size_t upcoming_bytes;
  /// Input that later jobs read, fetched after those weights.
  const std::byte* upcoming_input;
  size_t upcoming_input_bytes;
};

struct GemmKernels {
  using Multiply = void (*)(const PanelJob&);

  size_t lanes;          ///< The columns of a vector.
  size_t panel_columns;  ///< The most columns of a panel.
  size_t tile_rows;      ///< Row counts that are multiples of this run best.
  /// Roughly the multiply-adds of a cycle, for choosing between algorithms that are all exact.
  float byte_rate;
  float short_rate;

  /// Each sum is one chain of fused multiply-adds, in the order of the steps.
  Multiply multiply_floats;
  /// The same, with each weight widened to f32 first.
  Multiply multiply_by_f16;
  Multiply multiply_by_bf16;
  /// Exact modulo 2^32.
  Multiply multiply_integers;
  /// The same for steps of two s16 values, on both sides. The weights are packed like floats.
  Multiply multiply_shorts;
  /// The same result as `multiply_integers`, faster, given all of the rows' hot steps. Null where
  /// nothing can saturate.
  Multiply multiply_and_repair;
  /// Gives a count above the capacity if they are too many, or look set to be.
  void (*find_hot_steps)(const LeftRows& rows, HotRows& hot);
  /// The sum of each row's bytes, without the excess.
  void (*sum_rows)(const LeftRows& rows, int32_t* sums);
};

}  // namespace lowbit::kernels
