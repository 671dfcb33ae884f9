// A tile of sums stays in registers for all steps, moves to a block on the stack, and goes from
// there to the output stage.
//
// Without VNNI the fast instruction (vpmaddubsw) saturates, but only where two neighbouring
// activations sum to more than 256, which is rare after a ReLU. So the rows are scanned once for
// such hot steps, the fast loop runs on everything, and for each hot step the tile gets the exact
// product minus the saturated one. The result is exact for any input.
#include "kernels/gemm/gemm.h"

#include "kernels/body.h"
#include "kernels/gemm/panel_width.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// Each row takes a general register for its address.
constexpr size_t kMostRows = 8;

// kSpare counts the registers that a step needs beside the sums and the panel's weights.
struct FloatDot {
  using Sum = F32;
  static constexpr size_t kSpare = 1;
  static LOWBIT_INLINE F32 broadcast(const std::byte* at) { return splat(load<float>(at)); }
  static LOWBIT_INLINE F32 add(F32 sums, F32 a, F32 b) { return fma(a, b, sums); }
};

struct IntegerDot {
  using Sum = I32;
  static constexpr size_t kSpare = kHasDotInstruction ? 1 : kPanelVectors + 4 + kRegisters / 32;
  static LOWBIT_INLINE I32 broadcast(const std::byte* at) { return splat(load<int32_t>(at)); }
  static LOWBIT_INLINE I32 add(I32 sums, I32 a, I32 b) { return dot(sums, as<U8>(a), as<S8>(b)); }
};

struct ShortDot : IntegerDot {
  static constexpr size_t kSpare = 2;
  static LOWBIT_INLINE I32 add(I32 sums, I32 a, I32 b) { return dot(sums, as<I16>(a), as<I16>(b)); }
};

// 32 registers give 6 x 4 vectors of sums; 16 give 6 x 2 in f32.
template <typename Dot>
constexpr size_t tile_rows(size_t vectors) {
  return min(kMostRows, (kRegisters - Dot::kSpare - vectors) / vectors);
}

struct Tile {
  size_t first_row;
  size_t rows;
  const int32_t* initial;
  size_t initial_stride;
  int32_t* sums;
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

  const std::byte* weights = job.weights;
  const std::byte* upcoming = tile.upcoming;
  const size_t upcoming_stride = tile.upcoming_stride;
  const Run* run = job.rows.runs;
  const Run* const last_run = run + job.rows.run_count;
  do {
    size_t at = run->offset;
    const size_t end = at + run->bytes;
    do {
      Sum columns[Vectors];
      LOWBIT_UNROLL
      for (size_t v = 0; v < Vectors; ++v) columns[v] = load<Sum>(weights + v * kBytes);
      __builtin_prefetch(upcoming, 0, 2);
      LOWBIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        const Sum left = Dot::broadcast(rows[r] + at);
        LOWBIT_UNROLL
        for (size_t v = 0; v < Vectors; ++v) sums[r][v] = Dot::add(sums[r][v], left, columns[v]);
      }
      weights += Vectors * kBytes;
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

    accumulate_any<Dot>(job, tile);
    repair(job, tile);
    if (job.row_sums != nullptr) subtract_zero_points(job, tile);
    if (job.stage != nullptr) job.stage->write(*job.stage, block);

    tile.first_row += tile.rows;
    tile.upcoming += tile.upcoming_stride * job.rows.steps;
    block.first_output += tile.rows * block.output_stride;
  }
}

// Calls `body(bytes, step)` on one row, a vector at a time. `Unit` is what run lengths round up to.
template <size_t Unit, typename Body>
LOWBIT_INLINE void scan_row(const LeftRows& rows, size_t row, const Body& body) {
  size_t step = 0;
  for (const Run* run = rows.runs; run != rows.runs + rows.run_count; ++run) {
    const std::byte* start = rows.base + rows.offsets[row] + run->offset;
    const size_t bytes = (run->bytes + Unit - 1) / Unit * Unit;
    for_each_piece<kBytes>(bytes, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      body(load_bytes(start + at, count), step + at / kStepBytes);
    });
    step += bytes / kStepBytes;
  }
}

void sum_rows(const LeftRows& rows, int32_t* sums) {
  for (size_t row = 0; row < rows.count; ++row) {
    I32 lanes{};
    scan_row<1>(rows, row, [&](U8 bytes, size_t /*step*/) LOWBIT_INLINE_LAMBDA {
      lanes = dot(lanes, bytes, as<S8>(splat(uint8_t{1})));
    });
    int32_t sum = 0;
    for (size_t lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
    sums[row] = sum;
  }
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
    for (; next_ < job.hot_step_count; ++next_) {
      const HotStep& hot = job.hot_steps[next_];
      if (hot.row >= tile.first_row + tile.rows) return;
      const U8 left = as<U8>(splat(hot.bytes));
      for (size_t v = 0; v < job.vectors; ++v) {
        const S8 columns = load<S8>(job.weights + (hot.step * job.vectors + v) * kBytes);
        int32_t* sums = tile.sums + (hot.row - tile.first_row) * kPanelColumns + v * kLanes;
        const I32 lost = dot(I32{}, left, columns) - dot_quick(I32{}, left, columns);
        store(sums, wrapping_add(load<I32>(sums), lost));
      }
    }
  }

 private:
  size_t next_ = 0;
};

size_t find_hot_steps(const LeftRows& rows, HotStep* hot_steps, size_t capacity) {
  size_t count = 0;
  for (size_t row = 0; row < rows.count && count <= capacity; ++row) {
    scan_row<kStepBytes>(rows, row, [&](U8 bytes, size_t step) LOWBIT_INLINE_LAMBDA {
      const I32 hot = hot_lanes(bytes);
      if (__builtin_expect(static_cast<long>(any(hot)), 0) == 0) return;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        if (hot[lane] == 0) continue;
        if (count < capacity) {
          hot_steps[count] = {static_cast<uint32_t>(row), static_cast<uint32_t>(step + lane),
                              as<I32>(bytes)[lane]};
        }
        ++count;
      }
    });
  }
  return count;
}

#endif

}  // namespace

LOWBIT_DEFINE_KERNELS(GemmKernels, gemm) = {
    .lanes = kLanes,
    .panel_columns = kPanelColumns,
    .tile_rows = tile_rows<FloatDot>(kPanelVectors),
    .byte_rate = LOWBIT_HAS_QUICK_DOT ? kBytes : 2 * kBytes,
    .short_rate = LOWBIT_HAS_QUICK_DOT ? 0.75F * kBytes : kBytes,
    .multiply_floats = multiply<FloatDot>,
    .multiply_integers = multiply<IntegerDot>,
    .multiply_shorts = multiply<ShortDot>,
#if LOWBIT_HAS_QUICK_DOT
    .multiply_and_repair = multiply<QuickDot, RepairHotSteps>,
    .find_hot_steps = find_hot_steps,
#endif
    .sum_rows = sum_rows,
};

}  // namespace lowbit::kernels
