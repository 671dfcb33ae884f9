// The loops over a panel's rows, for any kind of step. For gemm.cpp only.
//
// A tile of sums stays in registers for all steps. A few tiles then lie in a block on the stack,
// and go from there to the output stage together, which repays its setup even if the sums are
// short.
#pragma once

#include "kernels/gemm/steps.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// Each row takes a general register for its address.
constexpr size_t kMostRows = 8;
// From so many tiles on, storing 16-bit weights as f32 costs less than widening them for each.
constexpr size_t kLeastKeepingTiles = kRegisters >= 32 ? 2 : 4;

constexpr size_t kBlockTiles = kPanelColumns <= 16 ? 8 : 4;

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

template <size_t Rows, size_t Vectors, typename Dot>
LOWBIT_INLINE void accumulate_tile(Dot /*kind*/, const PanelJob& job, const Tile& tile) {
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

LOWBIT_INLINE void advance(Tile& tile, size_t rows, size_t steps) {
  tile.first_row += rows;
  tile.initial += rows * tile.initial_stride;
  tile.sums += rows * kPanelColumns;
  tile.upcoming += tile.upcoming_stride * steps;
}

// Sums `count` tiles of one height, and moves `next` past them.
template <typename Dot, size_t Rows, size_t Vectors>
[[gnu::noinline]] void accumulate(const PanelJob& job, Tile& next, size_t count) {
  do {
    accumulate_tile<Rows, Vectors>(Dot{}, job, next);
    advance(next, Rows, job.rows.steps);
  } while (--count > 0);
}

template <typename Dot, size_t Vectors = kPanelVectors, size_t Rows = tile_rows<Dot>(Vectors)>
LOWBIT_INLINE void accumulate_any(const PanelJob& job, Tile& tile, size_t count) {
  if constexpr (Vectors > 1 && Rows == tile_rows<Dot>(Vectors)) {
    if (job.vectors < Vectors) return accumulate_any<Dot, Vectors - 1>(job, tile, count);
  }
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return accumulate_any<Dot, Vectors, Rows - 1>(job, tile, count);
  }
  accumulate<Dot, Rows, Vectors>(job, tile, count);
}

template <typename Dot>
LOWBIT_INLINE void accumulate_next(const PanelJob& job, Tile& tile, size_t count) {
  if constexpr (Dot::kWidens) {
    if (tile.widened != nullptr) {
      if (tile.first_row == 0) return accumulate_any<typename Dot::Keeping>(job, tile, count);
      tile.weights = tile.widened;
      return accumulate_any<FloatDot>(job, tile, count);
    }
  }
  accumulate_any<Dot>(job, tile, count);
}

// Rows of sums, `kPanelColumns` apart.
struct RowSums {
  size_t first_row;
  size_t rows;
  int32_t* sums;
};

LOWBIT_INLINE void subtract_zero_points(const PanelJob& job, const RowSums& block) {
  for (size_t column = 0; column < job.vectors * kLanes; column += kLanes) {
    const U32 zero_points = load<U32>(job.weight_zero_points + column);
    for (size_t r = 0; r < block.rows; ++r) {
      int32_t* sums = block.sums + r * kPanelColumns + column;
      const auto row_sum = static_cast<uint32_t>(job.row_sums[block.first_row + r]);
      store(sums, load<U32>(sums) - zero_points * row_sum);
    }
  }
}

struct NoOutliers {
  LOWBIT_INLINE void operator()(const PanelJob& /*job*/, const RowSums& /*block*/) const {}
};

template <typename Dot, typename AddOutliers = NoOutliers>
void multiply(const PanelJob& job) {
  alignas(kCacheLine) int32_t stack_sums[kBlockTiles * kMostRows * kPanelColumns];
  const size_t most_rows = tile_rows<Dot>(job.vectors);
  const size_t tiles = (job.rows.count + most_rows - 1) / most_rows;
  // Tiles of nearly equal height: a last one of a row or two could not hide the latency.
  const size_t least_rows = job.rows.count / tiles;
  const size_t taller_tiles = job.rows.count % tiles;
  const auto rows_before = [&](size_t index) {
    return index * least_rows + min(index, taller_tiles);
  };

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
  tile.initial = resumes ? job.kept_sums : static_cast<const int32_t*>(job.initial_sums);
  tile.initial_stride = resumes ? kPanelColumns : 0;
  SumBlock output = job.output;
  output.sums = stack_sums;
  output.sums_stride = kPanelColumns;
  AddOutliers add_outliers;
  for (size_t index = 0; index < tiles;) {
    const size_t block_end = min(index + kBlockTiles, tiles);
    output.rows = rows_before(block_end) - tile.first_row;
    tile.sums = job.stage != nullptr ? stack_sums : job.kept_sums + tile.first_row * kPanelColumns;
    const RowSums block = {tile.first_row, output.rows, tile.sums};
    if (job.stage != nullptr) prefetch_output(*job.stage, output);

    while (index < block_end) {
      const size_t weight_tiles = tiles - input_tiles;
      if (index == weight_tiles) fetch(job.upcoming_input, job.upcoming_input_bytes, input_tiles);
      size_t end = index < weight_tiles ? min(block_end, weight_tiles) : block_end;
      if (index < taller_tiles) end = min(end, taller_tiles);
      tile.rows = least_rows + (index < taller_tiles ? 1 : 0);
      if (Dot::kWidens && index == 0) end = 1;
      accumulate_next<Dot>(job, tile, end - index);
      index = end;
    }

    add_outliers(job, block);
    if (job.row_sums != nullptr) subtract_zero_points(job, block);
    if (job.stage != nullptr) job.stage->write(*job.stage, output);
    output.first_output += output.rows * output.output_stride;
  }
}

// Makes up for a constant that was taken from the rows' bytes, in the sums that the job starts
// from.
LOWBIT_INLINE void multiply_with_offsets(PanelJob job, const I32 (&offsets)[kPanelVectors],
                                         GemmKernels::Multiply multiply_rows) {
  const auto add_offsets = [&](const int32_t* from, int32_t* to) LOWBIT_INLINE_LAMBDA {
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) {
      if (v >= job.vectors) break;
      store(to + v * kLanes, wrapping_add(load<I32>(from + v * kLanes), offsets[v]));
    }
  };
  int32_t initial_sums[kPanelColumns];
  if (job.initial_sums != nullptr) {
    add_offsets(static_cast<const int32_t*>(job.initial_sums), initial_sums);
    job.initial_sums = initial_sums;
  } else {
    for (size_t at = 0; at < job.rows.count * kPanelColumns; at += kPanelColumns) {
      add_offsets(job.kept_sums + at, job.kept_sums + at);
    }
  }
  multiply_rows(job);
}

// The offsets of `add_step` over the whole panel. That takes one more pass, shared by all its rows.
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
  multiply_with_offsets(job, offsets, multiply_rows);
}

}  // namespace
}  // namespace lowbit::kernels
