#include "kernels/block_product/block_product.h"

#include "kernels/block_product/row_tiles.h"
#include "kernels/block_scale.h"
#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

// Calls `use(k, vector, weights)` in the order of k.
template <size_t Bits, typename Use>
LOWBIT_INLINE void for_each_weight(const BlockFormat& format, const std::byte* record, size_t depth,
                                   const Use& use) {
  constexpr size_t kPerWord = 32 / Bits;
  constexpr uint32_t kMask = (1U << Bits) - 1;
  ZeroPointReader read_zero_points(format);
  for (size_t k = 0; k < depth; record += format.record_bytes) {
    prefetch_later(record);
    const BlockParams params(record, read_zero_points(record));
    const std::byte* words = record + format.words_offset;
    // A level stays where it is in its word if it can: the exact scaling down saves the shift.
    const auto use_level = [&](size_t shift, size_t place) LOWBIT_INLINE_LAMBDA {
      const F32 unit = splat(1.0F / static_cast<float>(1U << place));
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        const F32 level =
            to_float(as<I32>(load<U32>(words + v * kBytes) >> shift & kMask << place));
        use(k, v, fma(level, unit, -params.zero_points[v]) * params.scales[v]);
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
    const int32_t sum = add_across(total)[0];
    store(to, RowBlockHead{block.scale, static_cast<float>(sum), sum, 0});
    to = levels + format.padded_size;
  }
}

void copy_row(const BlockFormat& shared_format, const uint8_t* row, uint8_t flip, float scale,
              int32_t zero_point, std::byte* to) {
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
    const int32_t sum = add_across(total)[0];
    const int32_t centred = sum - zero_point * static_cast<int32_t>(count);
    store(to, RowBlockHead{scale, static_cast<float>(centred), sum, zero_point});
    to = levels + format.padded_size;
  }
}

void multiply_quantized(const BlockFormat& format, const QuantizedRowsJob& job) {
  const auto multiply = format.bits == 2   ? multiply_rows<2>
                        : format.bits == 4 ? multiply_rows<4>
                                           : multiply_rows<8>;
  multiply(format, job);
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
