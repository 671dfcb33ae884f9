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
inline constexpr size_t kRowPanels = 4;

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

/// How many steps are summed in 16 bits, where the rows allow that.
inline constexpr size_t kGroupSteps = 4;
/// Spare room after packed rows and their outliers. A table of norm limits repeats itself for twice
/// as many bytes.
inline constexpr size_t kPackingSlack = 64;
/// Beyond one outlier in this many steps, a slower loop that has none is the faster.
inline constexpr size_t kStepsPerOutlier = 12;

/// A step that was taken out of its row, because a fast loop could have overflowed on it.
struct Outlier {
  uint32_t row;
  uint32_t step;
  int32_t bytes;
};

/// 8-bit rows in the form that the fastest exact loop for them reads. The caller provides the
/// memory.
struct PackedRows {
  enum class Form : uint8_t { none, short_sums, quick, widened };

  std::byte* bytes;  ///< Twice the rows, each in whole groups of steps, and twice the slack.
  size_t* offsets;
  Outlier* outliers;  ///< By row. Room for one in kStepsPerOutlier, and kPackingSlack more.
  Form form = Form::none;
  size_t outlier_count = 0;
  uint8_t centre = 0;  ///< About the mean of the rows. It stands in for each outlier.
  uint8_t shift = 0;   ///< Taken from each byte.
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
  const PackedRows* packed;
  /// Room for the panel at twice its size, which packed rows need. With 16-bit weights it may be
  /// null; if not, and there are many rows, their first tile fills it as it goes, and the others
  /// need not widen.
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
  /// The same results for a job of one row, all steps and `kRowPanels` whole panels, with a stage.
  struct {
    Multiply floats;
    Multiply by_f16;
    Multiply by_bf16;
    Multiply integers;
  } single_row;
  /// The same result as `multiply_integers`, faster, from rows that were packed. This and the next
  /// two are null where the CPU has a dot product that cannot saturate.
  Multiply multiply_packed;
  /// `limits` may be null, which rules out 16-bit sums. It has a pair for each step, in whole
  /// groups: a quarter, less 3, of the largest sum of squares that the group's first and second
  /// pairs of bytes may have. The more `panels` read the rows, the more their packing may cost.
  void (*pack_rows)(const LeftRows& rows, const int16_t* limits, size_t panels, PackedRows& packed);
  /// Raises `norms`, as [group][pair][lane], to the sums of squares of a panel's weights.
  void (*raise_norms)(const std::byte* weights, size_t steps, size_t vectors, int32_t* norms);
  /// The sum of each row's bytes, without the excess.
  void (*sum_rows)(const LeftRows& rows, int32_t* sums);
};

}  // namespace lowbit::kernels
