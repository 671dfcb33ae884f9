// The integer product of several rows. For block_product.cpp only.
//
// A tile of rows keeps its sums in registers, and each field of the weights is unpacked there once
// for all of them. That is quicker than unpacking into the cache, which takes stores.
//
// On x86 without VNNI, weights of 4 and 2 bits are summed in 16 bits for a run of 32 levels, whose
// products add up to at most 16 x 15 x 128 in a lane.
#pragma once

#include "kernels/block_product/lone_row.h"
#include "kernels/portable.h"

namespace lowbit::kernels {
namespace {

template <size_t Bits>
constexpr bool kSumsShorts = LOWBIT_HAS_QUICK_DOT != 0 && Bits < 8;
constexpr size_t kShortRun = 32;

// Beside the sums: a block's parameters or a field of the weights, and a few temporaries.
template <size_t Bits>
constexpr size_t kMostTileRows = (kRegisters - 2 * kPanelVectors -
                                  (kHasDotInstruction || kSumsShorts<Bits> ? 4 : 6)) /
                                 kPanelVectors;
// Each height is code of its own, so the rarer cases have fewer.
template <size_t Bits>
constexpr size_t kTileRows = kIsPortable ? 2
                             : Bits == 2 ? min<size_t>(kMostTileRows<2>, 4)
                                         : kMostTileRows<Bits>;
template <size_t Bits>
LOWBIT_INLINE constexpr bool has_tile(size_t rows) {
  return Bits != 2 || rows != 3;
}

template <size_t Bits>
LOWBIT_INLINE I32 add_field(I32 sums, U8 field, S8 levels) {
#if LOWBIT_HAS_QUICK_DOT
  if constexpr (Bits < 8) return in_order(as<I32>(as<I16>(sums) + multiply_pairs(field, levels)));
#endif
  // Weights of 4 and 2 bits read the same as signed bytes.
  return dot_flipped(sums, Bits < 8 ? field : field ^ kDotFlip, levels);
}

template <size_t Bits>
LOWBIT_INLINE I32 widened(I32 sums) {
#if LOWBIT_HAS_QUICK_DOT
  if constexpr (Bits < 8) return multiply_pairs(as<I16>(sums), splat(int16_t{1}));
#endif
  return sums;
}

struct RowTile {
  const std::byte* panel;
  const std::byte* rows;
  size_t row_bytes;
  float* sums;
  // The tiles of a panel each fetch their share of the next one.
  const std::byte* upcoming;
  size_t upcoming_stride;
};

template <size_t Bits, size_t Rows>
LOWBIT_INLINE void add_word(const std::byte* words, const std::byte* levels, size_t row_bytes,
                            I32 (&dots)[Rows][kPanelVectors]) {
  LOWBIT_UNROLL
  for (size_t i = 0; i < 8 / Bits; ++i) {
    // Or g++ holds the words in registers for the next field, and spills sums.
    asm volatile("" : "+r"(words));
    U8 fields[kPanelVectors];
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v)
      fields[v] = field_of<Bits>(load<U8>(words + v * kBytes), i);
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      const S8 four = four_levels(levels + r * row_bytes + 4 * i);
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v)
        dots[r][v] = add_field<Bits>(dots[r][v], fields[v], four);
    }
  }
}

// The sums of the rarer blocks go through memory, and through this one copy of their code. It
// leaves them at 0.
template <size_t Bits>
[[gnu::noinline]] void add_gathered(const BlockFormat& format, const RowTile& tile, size_t rows,
                                    const std::byte* record, const std::byte* zero_points,
                                    const std::byte* head, I32 (*gathered)[kPanelVectors]) {
  const BlockParams params(record, zero_points);
  for (size_t r = 0; r < rows; ++r, head += tile.row_bytes) {
    correct_sums<Bits>(gathered[r], format, record, head);
    params.add(gathered[r], head, tile.sums + r * kPanelColumns);
    LOWBIT_UNROLL
    for (I32& sums : gathered[r]) sums = I32{};
  }
}

template <size_t Bits, size_t Rows>
[[gnu::noinline]] void multiply_tile(const BlockFormat& shared_format, const RowTile& tile) {
  const BlockFormat format = shared_format;  // A copy that stores cannot alias.
  const size_t row_bytes = tile.row_bytes;
  const size_t upcoming_stride = tile.upcoming_stride;
  const std::byte* upcoming = tile.upcoming;
  float* const sums = tile.sums;
  const std::byte* record = tile.panel;
  const std::byte* levels = tile.rows;
  const bool gathers = Bits == 2 || format.totals_offset != 0 || (Bits == 8 && kDotFlip != 0) ||
                       (kSumsShorts<Bits> && format.padded_size > kShortRun);
  ZeroPointReader read_zero_points(format);
  I32 gathered[Rows][kPanelVectors] = {};
  for (const std::byte* end = levels + row_bytes; levels < end; record += format.record_bytes) {
    const std::byte* head = levels;
    const std::byte* words = record + format.words_offset;
    const std::byte* zero_points = read_zero_points(record);
    levels += sizeof(RowBlockHead);
    const std::byte* block_end = levels + format.padded_size;
    do {
      const std::byte* run_end = kSumsShorts<Bits> && block_end - levels > ptrdiff_t{kShortRun}
                                     ? levels + kShortRun
                                     : block_end;
      I32 dots[Rows][kPanelVectors] = {};
      do {
        __builtin_prefetch(upcoming, 0, 2);
        if (kWordRowBytes > kCacheLine) __builtin_prefetch(upcoming + kCacheLine, 0, 2);
        upcoming += upcoming_stride;
        add_word<Bits, Rows>(words, levels, row_bytes, dots);
        words += kWordRowBytes;
        levels += 32 / Bits;
        // Or g++ works out after each run where these pointers end.
        asm("" : "+r"(levels));
      } while (levels < run_end);
      const auto for_each_sum = [&](const auto& use) LOWBIT_INLINE_LAMBDA {
        LOWBIT_UNROLL
        for (size_t i = 0; i < Rows * kPanelVectors; ++i) {
          use(i / kPanelVectors, i % kPanelVectors,
              widened<Bits>(dots[i / kPanelVectors][i % kPanelVectors]));
        }
      };
      if (!gathers) {
        // Without this step and its fence, g++ 12 keeps the float sums in registers and spills
        // `dots`.
        F32 rounded[Rows][kPanelVectors];
        for_each_sum([&](size_t r, size_t v, I32 all)
                         LOWBIT_INLINE_LAMBDA { rounded[r][v] = to_float(all); });
        asm volatile("" ::: "memory");
        const BlockParams params(record, zero_points);
        LOWBIT_UNROLL
        for (size_t r = 0; r < Rows; ++r)
          params.add(rounded[r], head + r * row_bytes, sums + r * kPanelColumns);
      } else if (!kSumsShorts<Bits>) {
        for_each_sum([&](size_t r, size_t v, I32 run)
                         LOWBIT_INLINE_LAMBDA { gathered[r][v] = run; });
      } else {
        for_each_sum([&](size_t r, size_t v, I32 run)
                         LOWBIT_INLINE_LAMBDA { gathered[r][v] += run; });
        asm volatile("" : : "r"(gathered) : "memory");
      }
    } while (kSumsShorts<Bits> && levels < block_end);
    if (gathers)
      add_gathered<Bits == 8 ? 8 : 4>(shared_format, tile, Rows, record, zero_points, head,
                                      gathered);
  }
}

template <size_t Bits, size_t Rows = kTileRows<Bits>>
LOWBIT_INLINE void multiply_any_tile(const BlockFormat& format, const RowTile& tile, size_t rows) {
  if constexpr (Rows == 1) {
    multiply_lone_row<Bits>(format, tile.panel, tile.rows, tile.sums);
  } else if (rows < Rows || !has_tile<Bits>(Rows)) {
    multiply_any_tile<Bits, Rows - 1>(format, tile, rows);
  } else if constexpr (has_tile<Bits>(Rows)) {
    __builtin_memset(tile.sums, 0, Rows * kWordRowBytes);
    multiply_tile<Bits, Rows>(format, tile);
  }
}

template <size_t Bits>
void multiply_rows(const BlockFormat& format, const QuantizedRowsJob& job) {
  alignas(kCacheLine) float sums[kTileRows<Bits> * kPanelColumns];
  SumBlock block = job.output;
  block.sums = sums;
  block.sums_stride = kPanelColumns;
  const size_t rows = job.output.rows;
  const size_t tiles = (rows + kTileRows<Bits> - 1) / kTileRows<Bits>;
  const size_t blocks = job.row_bytes / (sizeof(RowBlockHead) + format.padded_size);
  const size_t words = format.padded_size * Bits / 32;
  RowTile tile = {job.panel,
                  job.rows,
                  job.row_bytes,
                  sums,
                  job.panel + blocks * format.record_bytes,
                  min(format.record_bytes / (words * tiles) + 1, 2 * kCacheLine)};
  for (size_t left = rows; left > 0; left -= block.rows) {
    // Tiles of nearly equal height: a last one of a row or two could not hide the latency.
    const size_t tiles_left = (left + kTileRows<Bits> - 1) / kTileRows<Bits>;
    block.rows = (left + tiles_left - 1) / tiles_left;
    if (!has_tile<Bits>(block.rows)) --block.rows;
    prefetch_output(*job.stage, block);
    multiply_any_tile<Bits>(format, tile, block.rows);
    job.stage->write(*job.stage, block);
    tile.rows += block.rows * job.row_bytes;
    tile.upcoming += blocks * words * tile.upcoming_stride;
    block.first_output += block.rows * block.output_stride;
  }
}

}  // namespace
}  // namespace lowbit::kernels
