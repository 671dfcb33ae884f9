// A tile of sums stays in registers for all steps, moves to a block on the stack, and goes from
// there to the output stage.
//
// Without VNNI the fast instruction (vpmaddubsw) saturates, but only where two neighbouring
// activations sum to more than 256, which is rare after a ReLU. So the rows are scanned once for
// such hot steps, the fast loop runs on everything, and for each hot step the tile gets the exact
// product minus the saturated one. The result is exact for any input.
//
// Activations that gather around a zero point near 128 would be hot half of the time. They are
// lowered by a constant first, and its products with the weights are added back.
#include "kernels/gemm/gemm.h"

#include "kernels/body.h"
#include "kernels/gemm/panel_width.h"
#include "kernels/gemm/row_scans.h"
#include "kernels/gemm/steps.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// Each row takes a general register for its address.
constexpr size_t kMostRows = 8;
// From so many tiles on, storing 16-bit weights as f32 costs less than widening them for each.
constexpr size_t kLeastKeepingTiles = kRegisters >= 32 ? 2 : 4;

// In f32, 16 registers give 6 x 2 vectors of sums, and 32 give 6 x 4, or 5 x 4 with long steps.
template <typename Dot>
constexpr size_t tile_rows(size_t vectors) {
  return min(kMostRows, (kRegisters - Dot::kSpare - vectors) / (vectors + Dot::kSpareForRow));
}

struct Tile {
  size_t first_row;
  size_t rows;
  const int32_t* initial;
  size_t initial_stride;
  int32_t* sums;
  const std::byte* weights;
  std::byte* widened;  // Receives 16-bit weights as f32.
  const std::byte* upcoming;
  size_t upcoming_stride;  // A step.
};

template <typename Dot, size_t Rows, size_t Vectors>
[[gnu::noinline]] void accumulate(const PanelJob& job, const Tile& tile) {
  using Sum = typename Dot::Sum;
  Sum sums[Rows][Vectors];
  const std::byte* rows[Rows];
  LOWBIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    rows[r] = job.rows.base + job.rows.offsets[tile.first_row + r];
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      sums[r][v] = load<Sum>(tile.initial + r * tile.initial_stride + v * kLanes);
    }
  }

  const std::byte* weights = tile.weights;
  [[maybe_unused]] std::byte* widened = tile.widened;
  const std::byte* upcoming = tile.upcoming;
  const size_t upcoming_stride = tile.upcoming_stride;
  const Run* run = job.rows.runs;
  const Run* const last_run = run + job.rows.run_count;
  do {
    size_t at = run->offset;
    const size_t end = at + run->bytes;
    if constexpr (Dot::kLongStep > 0) {
      constexpr size_t kToLastStep = (Dot::kLongStep - 1) * kStepBytes;
      if (at + kToLastStep < end) {
        Dot::rearrange(sums);
        do {
          __builtin_prefetch(upcoming, 0, 2);
          Dot::add_long(sums, rows, at, weights);
          weights += Dot::kLongStep * Vectors * kBytes;
          upcoming += Dot::kLongStep * upcoming_stride;
          at += Dot::kLongStep * kStepBytes;
        } while (at + kToLastStep < end);
        Dot::rearrange(sums);
        if (at >= end) continue;
      }
    }
    do {
      Sum columns[Vectors];
      if constexpr (Dot::kWidens) {
        LOWBIT_UNROLL
        for (size_t v = 0; v < Vectors; ++v) columns[v] = Dot::widen(weights + v * kBytes / 2);
        if constexpr (Dot::kKeeps) {
          LOWBIT_UNROLL
          for (size_t v = 0; v < Vectors; ++v) store(widened + v * kBytes, columns[v]);
          widened += Vectors * kBytes;
        }
      } else {
        LOWBIT_UNROLL
        for (size_t v = 0; v < Vectors; ++v) columns[v] = load<Sum>(weights + v * kBytes);
      }
      __builtin_prefetch(upcoming, 0, 2);
      LOWBIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        const Sum left = Dot::broadcast(rows[r] + at);
        LOWBIT_UNROLL
        for (size_t v = 0; v < Vectors; ++v) sums[r][v] = Dot::add(sums[r][v], left, columns[v]);
      }
      weights += Vectors * kBytes / (Dot::kWidens ? 2 : 1);
      upcoming += upcoming_stride;
      at += kStepBytes;
    } while (at < end);
  } while (++run != last_run);

  int32_t* const out = tile.sums;
  LOWBIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) store(out + r * kPanelColumns + v * kLanes, sums[r][v]);
  }
}

template <typename Dot, size_t Vectors = kPanelVectors, size_t Rows = tile_rows<Dot>(Vectors)>
LOWBIT_INLINE void accumulate_any(const PanelJob& job, const Tile& tile) {
  if constexpr (Vectors > 1 && Rows == tile_rows<Dot>(Vectors)) {
    if (job.vectors < Vectors) return accumulate_any<Dot, Vectors - 1>(job, tile);
  }
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return accumulate_any<Dot, Vectors, Rows - 1>(job, tile);
  }
  accumulate<Dot, Rows, Vectors>(job, tile);
}

template <typename Dot>
LOWBIT_INLINE void accumulate_next(const PanelJob& job, Tile& tile) {
  if constexpr (Dot::kWidens) {
    if (tile.widened != nullptr) {
      if (tile.first_row == 0) return accumulate_any<typename Dot::Keeping>(job, tile);
      tile.weights = tile.widened;
      return accumulate_any<FloatDot>(job, tile);
    }
  }
  accumulate_any<Dot>(job, tile);
}

LOWBIT_INLINE void subtract_zero_points(const PanelJob& job, const Tile& tile) {
  for (size_t column = 0; column < job.vectors * kLanes; column += kLanes) {
    const U32 zero_points = load<U32>(job.weight_zero_points + column);
    for (size_t r = 0; r < tile.rows; ++r) {
      int32_t* sums = tile.sums + r * kPanelColumns + column;
      const auto row_sum = static_cast<uint32_t>(job.row_sums[tile.first_row + r]);
      store(sums, load<U32>(sums) - zero_points * row_sum);
    }
  }
}

struct NoRepair {
  LOWBIT_INLINE void operator()(const PanelJob& /*job*/, const Tile& /*tile*/) const {}
};

template <typename Dot, typename Repair = NoRepair>
void multiply(const PanelJob& job) {
  alignas(kCacheLine) int32_t stack_sums[kMostRows * kPanelColumns];
  const size_t most_rows = tile_rows<Dot>(job.vectors);
  const size_t tiles = (job.rows.count + most_rows - 1) / most_rows;
  // Tiles of nearly equal height: a last one of a row or two could not hide the latency.
  const size_t least_rows = job.rows.count / tiles;
  const size_t taller_tiles = job.rows.count % tiles;

  Tile tile{};
  tile.weights = job.weights;
  if constexpr (Dot::kWidens) tile.widened = tiles >= kLeastKeepingTiles ? job.widened : nullptr;
  const auto fetch = [&](const std::byte* from, size_t bytes, size_t during) LOWBIT_INLINE_LAMBDA {
    const size_t steps = during * job.rows.steps;
    tile.upcoming = from;
    tile.upcoming_stride = min(kCacheLine, (bytes + steps - 1) / steps);
  };
  const size_t input_tiles =
      job.upcoming_input_bytes == 0
          ? 0
          : tiles * job.upcoming_input_bytes / (job.upcoming_input_bytes + job.upcoming_bytes + 1);
  fetch(job.upcoming, job.upcoming_bytes, tiles - input_tiles);
  const bool resumes = job.initial_sums == nullptr;
  tile.initial_stride = resumes ? kPanelColumns : 0;
  SumBlock block = job.output;
  block.sums = stack_sums;
  block.sums_stride = kPanelColumns;
  Repair repair;
  for (size_t index = 0; index < tiles; ++index) {
    if (index == tiles - input_tiles)
      fetch(job.upcoming_input, job.upcoming_input_bytes, input_tiles);
    block.rows = tile.rows = least_rows + (index < taller_tiles ? 1 : 0);
    int32_t* const kept = job.kept_sums + tile.first_row * kPanelColumns;
    tile.initial = resumes ? kept : static_cast<const int32_t*>(job.initial_sums);
    tile.sums = job.stage != nullptr ? stack_sums : kept;
    if (job.stage != nullptr) prefetch_output(*job.stage, block);

    accumulate_next<Dot>(job, tile);
    repair(job, tile);
    if (job.row_sums != nullptr) subtract_zero_points(job, tile);
    if (job.stage != nullptr) job.stage->write(*job.stage, block);

    tile.first_row += tile.rows;
    tile.upcoming += tile.upcoming_stride * job.rows.steps;
    block.first_output += tile.rows * block.output_stride;
  }
}

// Makes up for a constant that was taken from the rows' bytes, in the sums that the job starts
// from. That takes one more pass over the panel, shared by all its rows.
template <typename AddStep>
LOWBIT_INLINE void multiply_with_offset(const PanelJob& job, GemmKernels::Multiply multiply_rows,
                                        const AddStep& add_step) {
  I32 offsets[kPanelVectors] = {};
  for (size_t step = 0; step < job.rows.steps; ++step) {
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) {
      if (v >= job.vectors) break;
      offsets[v] = add_step(offsets[v], load<S8>(job.weights + (step * job.vectors + v) * kBytes));
    }
  }
  const auto add_offsets = [&](const int32_t* from, int32_t* to) LOWBIT_INLINE_LAMBDA {
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) {
      if (v >= job.vectors) break;
      store(to + v * kLanes, wrapping_add(load<I32>(from + v * kLanes), offsets[v]));
    }
  };
  int32_t initial_sums[kPanelColumns];
  PanelJob moved = job;
  if (job.initial_sums != nullptr) {
    add_offsets(static_cast<const int32_t*>(job.initial_sums), initial_sums);
    moved.initial_sums = initial_sums;
  } else {
    for (size_t at = 0; at < job.rows.count * kPanelColumns; at += kPanelColumns) {
      add_offsets(job.kept_sums + at, job.kept_sums + at);
    }
  }
  multiply_rows(moved);
}

void multiply_integers(const PanelJob& job) {
  if constexpr (kDotFlip == 0) return multiply<IntegerDot>(job);
  multiply_with_offset(job, multiply<IntegerDot>, [](I32 sums, S8 weights) LOWBIT_INLINE_LAMBDA {
    return add_flip(sums, weights);
  });
}

#if LOWBIT_HAS_QUICK_DOT

struct QuickDot : IntegerDot {
  static constexpr size_t kSpare = 3;
  static LOWBIT_INLINE I32 add(I32 sums, I32 a, I32 b) {
    return dot_quick(sums, as<U8>(a), as<S8>(b));
  }
};

class RepairHotSteps {
 public:
  LOWBIT_INLINE void operator()(const PanelJob& job, const Tile& tile) {
    for (; next_ < job.hot->count; ++next_) {
      const HotStep& hot = job.hot->steps[next_];
      if (hot.row >= tile.first_row + tile.rows) return;
      const U8 left = as<U8>(splat(hot.bytes));
      const U8 shift = splat(job.hot->shift);
      for (size_t v = 0; v < job.vectors; ++v) {
        const S8 columns = load<S8>(job.weights + (hot.step * job.vectors + v) * kBytes);
        int32_t* sums = tile.sums + (hot.row - tile.first_row) * kPanelColumns + v * kLanes;
        const I32 counted = dot_quick(dot_quick(I32{}, shift, columns), left - shift, columns);
        const I32 lost = dot(I32{}, left, columns) - counted;
        store(sums, wrapping_add(load<I32>(sums), lost));
      }
    }
  }

 private:
  size_t next_ = 0;
};

void multiply_and_repair(const PanelJob& job) {
  const HotRows& hot = *job.hot;
  if (hot.shift == 0) return multiply<QuickDot, RepairHotSteps>(job);
  const Run run = {0, job.rows.steps * kStepBytes};
  PanelJob lowered = job;
  lowered.rows = {hot.lowered, hot.lowered_offsets, job.rows.count, &run, 1, job.rows.steps};
  multiply_with_offset(lowered, multiply<QuickDot, RepairHotSteps>,
                       [shift = splat(hot.shift)](I32 sums, S8 weights)
                           LOWBIT_INLINE_LAMBDA { return dot_quick(sums, shift, weights); });
}

#endif

}  // namespace

LOWBIT_DEFINE_KERNELS(GemmKernels, gemm) = {
    .lanes = kLanes,
    .panel_columns = kPanelColumns,
    .tile_rows = tile_rows<FloatDot>(kPanelVectors),
    .byte_rate = kByteRate,
    .short_rate = kShortRate,
    .multiply_floats = multiply<FloatDot>,
    .multiply_by_f16 = multiply<WideningDot<false>>,
    .multiply_by_bf16 = multiply<WideningDot<true>>,
    .multiply_integers = multiply_integers,
    .multiply_shorts = multiply<ShortDot>,
#if LOWBIT_HAS_QUICK_DOT
    .multiply_and_repair = multiply_and_repair,
    .find_hot_steps = find_hot_steps,
#endif
    .sum_rows = sum_rows,
};

}  // namespace lowbit::kernels
