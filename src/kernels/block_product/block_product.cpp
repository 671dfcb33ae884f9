#include "kernels/block_product/block_product.h"

#include "kernels/block_scale.h"
#include "kernels/body.h"
#include "kernels/gemm/panel_width.h"
#include "kernels/output_stage/prefetch.h"
#include "simd/flipped_dot.h"

namespace lowbit::kernels {
namespace {

// One word of every column.
constexpr size_t kWordRowBytes = kPanelVectors * kBytes;

// A product of few rows waits for memory, and the hardware does not prefetch across pages.
LOWBIT_INLINE void prefetch_later(const std::byte* word_row) {
  constexpr size_t kAhead = 4096;
  LOWBIT_UNROLL
  for (size_t at = 0; at < kWordRowBytes; at += kCacheLine) {
    __builtin_prefetch(word_row + kAhead + at, 0, 2);
  }
}

struct BlockParams {
  F32 scales[kPanelVectors];
  F32 negated_zero_points[kPanelVectors];
};

LOWBIT_INLINE BlockParams read_params(const BlockFormat& format, const std::byte* record) {
  prefetch_later(record);
  BlockParams params;
  const std::byte* stored = record + kWordRowBytes;
  LOWBIT_UNROLL
  for (size_t v = 0; v < kPanelVectors; ++v) {
    params.scales[v] = load<F32>(record + v * kBytes);
    params.negated_zero_points[v] =
        -(format.zero_points == ZeroPoints::shared ? splat(format.shared_zero_point)
          : format.zero_points == ZeroPoints::bytes
              ? to_float(widen_low(load_bytes(stored + v * kLanes, kLanes)))
              : load<F32>(stored + v * kBytes));
  }
  return params;
}

// Calls `use(k, vector, weights)` in the order of k.
template <size_t Bits, typename Use>
LOWBIT_INLINE void for_each_weight(const BlockFormat& format, const std::byte* record, size_t depth,
                                   const Use& use) {
  constexpr size_t kPerWord = 32 / Bits;
  constexpr uint32_t kMask = (1U << Bits) - 1;
  for (size_t k = 0; k < depth; record += format.record_bytes) {
    const BlockParams params = read_params(format, record);
    const std::byte* words = record + format.words_offset;
    // A level stays where it is in its word if it can: the exact scaling down saves the shift.
    const auto use_level = [&](size_t shift, size_t place) LOWBIT_INLINE_LAMBDA {
      const F32 unit = splat(1.0F / static_cast<float>(1U << place));
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        const F32 level =
            to_float(as<I32>(load<U32>(words + v * kBytes) >> shift & kMask << place));
        use(k, v, fma(level, unit, params.negated_zero_points[v]) * params.scales[v]);
      }
    };
    const size_t end = min(k + format.block_size, depth);
    for (; k + kPerWord <= end; words += kWordRowBytes) {
      prefetch_later(words);
      LOWBIT_UNROLL
      for (size_t place = 0; place < 32 - Bits; place += Bits, ++k) use_level(0, place);
      use_level(32 - Bits, 0);
      ++k;
    }
    for (size_t shift = 0; k < end; shift += Bits, ++k) use_level(shift, 0);
  }
}

template <size_t Bits>
void multiply_row(const BlockFormat& format, const std::byte* panel, const float* row, float* out) {
  F32 sums[kPanelVectors] = {};
  for_each_weight<Bits>(format, panel, format.depth,
                        [&](size_t k, size_t v, F32 weights) LOWBIT_INLINE_LAMBDA {
                          sums[v] = fma(splat(row[k]), weights, sums[v]);
                        });
  LOWBIT_UNROLL
  for (size_t v = 0; v < kPanelVectors; ++v) store(out + v * kLanes, sums[v]);
}

void multiply_any_row(const BlockFormat& format, const std::byte* panel, const float* row,
                      float* sums) {
  const auto multiply = format.bits == 2   ? multiply_row<2>
                        : format.bits == 4 ? multiply_row<4>
                                           : multiply_row<8>;
  multiply(format, panel, row, sums);
}

template <size_t Bits>
void dequantize(const BlockFormat& format, const std::byte* records, size_t depth, float* to) {
  for_each_weight<Bits>(format, records, depth,
                        [=](size_t k, size_t v, F32 weights) LOWBIT_INLINE_LAMBDA {
                          store(to + k * kPanelColumns + v * kLanes, weights);
                        });
}

void dequantize_any(const BlockFormat& format, const std::byte* records, size_t depth,
                    bool rounds_to_f16, float* to) {
  const auto write = format.bits == 2   ? dequantize<2>
                     : format.bits == 4 ? dequantize<4>
                                        : dequantize<8>;
  write(format, records, depth, to);
  for (size_t at = 0; rounds_to_f16 && at < depth * kPanelColumns; at += kLanes) {
    store(to + at, from_halves(to_halves(load<F32>(to + at))));
  }
}

// A row has a word's levels in the order in which shifts of its bytes give them: the lowest field
// of each byte first.
template <size_t Bits>
LOWBIT_INLINE U8 level_order() {
  constexpr size_t kPerWord = 32 / Bits;
  U8 order{};
  LOWBIT_UNROLL
  for (size_t i = 0; i < kBytes; ++i) {
    order[i] =
        static_cast<uint8_t>(i % 16 / kPerWord * kPerWord + i % 4 * (8 / Bits) + i % kPerWord / 4);
  }
  return order;
}

LOWBIT_INLINE U8 level_order(size_t bits) {
  return bits == 2 ? level_order<2>() : bits == 4 ? level_order<4>() : level_order<8>();
}

void quantize_row(const BlockFormat& shared_format, const float* row, std::byte* to) {
  const BlockFormat format = shared_format;  // A copy that stores cannot alias.
  const U8 order = level_order(format.bits);
  for (size_t first = 0; first < format.depth; first += format.block_size) {
    const size_t count = min(format.block_size, format.depth - first);
    const BlockScale block = block_scale(row + first, count);
    std::byte* levels = to + sizeof(RowBlockHead);
    I32 total{};
    const auto levels_at = [&](size_t at) LOWBIT_INLINE_LAMBDA {
      if (at >= count) return I32{};
      const F32 values = at + kLanes <= count ? load_lanes(row + first + at)
                                              : load_lanes(row + first + at, count - at);
      const I32 rounded = round_to_int(values * block.factor);
      total = wrapping_add(total, rounded);
      return rounded;
    };
    for_each_piece<kBytes>(format.padded_size, [&](size_t at, size_t bytes) LOWBIT_INLINE_LAMBDA {
      const U8 narrowed = narrow_levels(levels_at(at), levels_at(at + kLanes),
                                        levels_at(at + 2 * kLanes), levels_at(at + 3 * kLanes));
      store_bytes(levels + at, shuffle_in_blocks(narrowed, order), bytes);
    });
    store(to, RowBlockHead{block.scale, static_cast<float>(add_across(total)[0]), 0});
    to = levels + format.padded_size;
  }
}

void copy_row(const BlockFormat& shared_format, const uint8_t* row, uint8_t flip, float scale,
              float zero_point, std::byte* to) {
  const BlockFormat format = shared_format;
  const U8 order = level_order(format.bits);
  U8 flips[2] = {splat(flip), {}};
  for (size_t first = 0; first < format.depth; first += format.block_size) {
    const size_t count = min(format.block_size, format.depth - first);
    std::byte* levels = to + sizeof(RowBlockHead);
    I32 total{};
    for (size_t at = 0; at < format.padded_size; at += kBytes) {
      const size_t bytes = min(kBytes, count - min(at, count));
      // The padding is not flipped, so it stays 0.
      const U8 piece = load_bytes(row + first + min(at, count), bytes) ^
                       load<U8>(reinterpret_cast<const uint8_t*>(flips) + kBytes - bytes);
      total = dot(total, splat(uint8_t{1}), as<S8>(piece));
      store_bytes(levels + at, shuffle_in_blocks(piece, order),
                  min(kBytes, format.padded_size - at));
    }
    store(to, RowBlockHead{scale, static_cast<float>(add_across(total)[0]), zero_point});
    to = levels + format.padded_size;
  }
}

// Beside the sums: the words, their unpacked halves, and a few for constants and temporaries.
constexpr size_t kTileRows =
    (kRegisters - 2 * kPanelVectors - (kHasDotInstruction ? 4 : 6)) / kPanelVectors;

// What `add_flip` would add for all of a block's levels.
template <size_t Bits>
LOWBIT_INLINE I32 block_flip(const std::byte* head) {
  if constexpr (Bits < 8 || kDotFlip == 0) return I32{};
  const auto level_sum = load<float>(head + offsetof(RowBlockHead, level_sum));
  return splat(static_cast<int32_t>(level_sum) * kDotFlip);
}

// Adds the products of a word of 4- or 2-bit weights. They read the same as signed bytes.
template <size_t Bits, typename Levels>
LOWBIT_INLINE I32 add_fields(I32 sums, U8 word, const Levels& four_levels) {
  const auto field = [&](size_t i) LOWBIT_INLINE_LAMBDA {
    return as<U8>(as<U32>(word) >> i * Bits) & static_cast<uint8_t>((1 << Bits) - 1);
  };
#if LOWBIT_HAS_QUICK_DOT
  // All of them fit 16 bits.
  I16 pairs{};
  LOWBIT_UNROLL
  for (size_t i = 0; i < 8 / Bits; ++i) pairs += multiply_pairs(field(i), four_levels(4 * i));
  return dot(sums, pairs, splat(int16_t{1}));
#else
  LOWBIT_UNROLL
  for (size_t i = 0; i < 8 / Bits; ++i) sums = dot_flipped(sums, field(i), four_levels(4 * i));
  return sums;
#endif
}

template <size_t Bits, size_t Rows>
LOWBIT_INLINE void add_word(const std::byte* words, const std::byte* levels, size_t row_bytes,
                            I32 (&dots)[Rows][kPanelVectors]) {
  LOWBIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    const auto four = [&](size_t at) LOWBIT_INLINE_LAMBDA {
      return as<S8>(splat(load<int32_t>(levels + r * row_bytes + at)));
    };
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) {
      const U8 word = load<U8>(words + v * kBytes);
      dots[r][v] = Bits < 8 ? add_fields<Bits>(dots[r][v], word, four)
                            : dot_flipped(dots[r][v], word ^ kDotFlip, four(0));
    }
  }
}

template <size_t Bits, size_t Rows>
[[gnu::noinline]] void multiply_tile(const BlockFormat& shared_format, const std::byte* record,
                                     const std::byte* rows, size_t row_bytes, float* sums) {
  const BlockFormat format = shared_format;
  LOWBIT_UNROLL
  for (size_t at = 0; at < Rows * kPanelColumns; at += kLanes) store(sums + at, F32{});
  for (const std::byte* end = rows + row_bytes; rows < end; record += format.record_bytes) {
    const std::byte* heads = rows;
    const std::byte* words = record + format.words_offset;
    rows += sizeof(RowBlockHead);
    const std::byte* block_end = rows + format.padded_size;
    I32 dots[Rows][kPanelVectors];
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      LOWBIT_UNROLL
      for (I32& sum : dots[r]) sum = block_flip<Bits>(heads + r * row_bytes);
    }
    do {
      prefetch_later(words);
      add_word<Bits, Rows>(words, rows, row_bytes, dots);
      words += kWordRowBytes;
      rows += 32 / Bits;
    } while (rows < block_end);

    // Without this step and its fence, g++ 12 keeps the float sums in registers and spills `dots`.
    F32 rounded[Rows][kPanelVectors];
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) rounded[r][v] = to_float(dots[r][v]);
    }
    asm volatile("" ::: "memory");
    const BlockParams params = read_params(format, record);
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      const std::byte* head = heads + r * row_bytes;
      const F32 scale = splat(load<float>(head + offsetof(RowBlockHead, scale)));
      const F32 level_sum = splat(load<float>(head + offsetof(RowBlockHead, level_sum)));
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        float* sum = sums + r * kPanelColumns + v * kLanes;
        F32 centred = fma(params.negated_zero_points[v], level_sum, rounded[r][v]);
        if (format.totals_offset != 0) {
          centred = fma(-splat(load<float>(head + offsetof(RowBlockHead, zero_point))),
                        load<F32>(record + format.totals_offset + v * kBytes), centred);
        }
        store(sum, fma(centred, scale * params.scales[v], load<F32>(sum)));
      }
    }
  }
}

template <size_t Bits, size_t Rows = kTileRows>
LOWBIT_INLINE auto tile_kernel(size_t rows) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return tile_kernel<Bits, Rows - 1>(rows);
  }
  return &multiply_tile<Bits, Rows>;
}

void multiply_quantized(const BlockFormat& format, const QuantizedRowsJob& job) {
  alignas(kCacheLine) float sums[kTileRows * kPanelColumns];
  SumBlock block = job.output;
  block.sums = sums;
  block.sums_stride = kPanelColumns;
  for (size_t row = 0; row < job.output.rows; row += kTileRows) {
    block.rows = min(kTileRows, job.output.rows - row);
    block.first_output = job.output.first_output + row * block.output_stride;
    prefetch_output(*job.stage, block);
    const auto multiply = format.bits == 2   ? tile_kernel<2>(block.rows)
                          : format.bits == 4 ? tile_kernel<4>(block.rows)
                                             : tile_kernel<8>(block.rows);
    multiply(format, job.panel, job.rows + row * job.row_bytes, job.row_bytes, sums);
    job.stage->write(*job.stage, block);
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(BlockProductKernels, block_product) = {
    .multiply_row = multiply_any_row,
    .dequantize = dequantize_any,
    .quantize_row = quantize_row,
    .copy_row = copy_row,
    .multiply_quantized = multiply_quantized,
};

}  // namespace lowbit::kernels
