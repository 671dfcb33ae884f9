// The exact sum of a run of weights with a row's levels, and the rows in the form that it reads.
//
// On x86 without VNNI, the fast product of bytes gives pairs in 16 bits. Levels of up to 6 bits are
// summed there for a whole run: around their centre, the products of a lane add up to at most
// 16 x 16 x 127, and wrapping on the way is harmless. Levels that fill a byte are widened instead.
// In each case the centre is taken off by the value from which the sum starts.
#pragma once

#include "kernels/block_scale.h"
#include "kernels/gguf_product/formats.h"
#include "kernels/gguf_product/gguf_product.h"
#include "simd/flipped_dot.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kRowBlock = 32;

template <typename Sums>
constexpr bool kIsWidened = LOWBIT_HAS_QUICK_DOT != 0 && Sums::kFillsBytes;
template <typename Sums>
constexpr bool kIsShort = LOWBIT_HAS_QUICK_DOT != 0 && !Sums::kFillsBytes;

template <typename Sums>
struct RowSlab {
  static constexpr size_t kRuns = kSlabDepth / Sums::kRun;

  /// A widened run has its even levels first, and then its odd ones.
  std::byte levels[kRuns][Sums::kRun * (kIsWidened<Sums> ? 2 : 1)];
  float scales[kRuns];
  int32_t starts[kRuns];
  float totals[kRuns];
};

template <typename Sums>
LOWBIT_INLINE void store_levels(const I32 (&levels)[kRowBlock / kLanes], std::byte* to) {
  constexpr size_t kVectors = kRowBlock / kLanes;
  constexpr size_t kCount = min(kBytes, kRowBlock);
  LOWBIT_UNROLL
  for (size_t v = 0; v < kVectors; v += 4, to += kCount) {
    const U8 bytes = narrow_levels(levels[v], levels[v + 1], levels[(v + 2) % kVectors],
                                   levels[(v + 3) % kVectors]);
    if constexpr (kIsWidened<Sums>) {
      store_bytes(to, as<U8>(as<I16>(as<U16>(bytes) << 8) >> 8), kCount);
      store_bytes(to + kRowBlock, as<U8>(as<I16>(bytes) >> 8), kCount);
    } else {
      store_bytes(to, bytes, kCount);
    }
  }
}

template <typename Sums>
LOWBIT_INLINE void quantize_block(const float* values, RowSlab<Sums>& slab, size_t first_run) {
  const BlockScale block = block_scale(values, kRowBlock);
  I32 levels[kRowBlock / kLanes];
  LOWBIT_UNROLL
  for (size_t v = 0; v < kRowBlock / kLanes; ++v) {
    levels[v] = round_to_int(load<F32>(values + v * kLanes) * block.factor);
  }
  store_levels<Sums>(levels, &slab.levels[0][0] + first_run * sizeof(slab.levels[0]));
  LOWBIT_UNROLL
  for (size_t part = 0; part < kRowBlock / Sums::kRun; ++part) {
    I32 lanes{};
    LOWBIT_UNROLL
    for (size_t v = 0; v < Sums::kRun / kLanes; ++v) {
      lanes = wrapping_add(lanes, levels[part * Sums::kRun / kLanes + v]);
    }
    // The sums of each step's first two levels, and of its last two.
    const U32 pairs = as<U32>(add_across<~2>(lanes));
    const uint32_t total = pairs[0] + pairs[2];
    // Flipping a byte's top bit takes the centre off by itself.
    constexpr auto kFactor =
        static_cast<uint32_t>(Sums::kFillsBytes ? kDotFlip - Sums::kCentre : -Sums::kCentre);
    const uint32_t start =
        kIsShort<Sums> ? (pairs[0] * kFactor & 0xFFFF) | pairs[2] * kFactor << 16 : total * kFactor;
    slab.scales[first_run + part] = block.scale;
    slab.starts[first_run + part] = static_cast<int32_t>(start);
    slab.totals[first_run + part] = static_cast<float>(static_cast<int32_t>(total));
  }
}

template <typename Sums>
void quantize_row(const float* row, size_t depth, std::byte* to, size_t slab_stride) {
  for (size_t first = 0; first < depth; first += kSlabDepth, to += slab_stride) {
    auto& slab = *reinterpret_cast<RowSlab<Sums>*>(to);
    for (size_t at = 0; at < min(kSlabDepth, depth - first); at += kRowBlock) {
      quantize_block(row + first + at, slab, at / Sums::kRun);
    }
  }
}

/// One step of a vector of columns, as it is multiplied.
template <typename Sums>
struct StepWeights {
  U8 parts[kIsWidened<Sums> ? 2 : 1];

  static LOWBIT_INLINE StepWeights of(U8 levels) {
    if constexpr (kIsWidened<Sums>) {
      return {as<U8>(as<U16>(levels) & 0xFF), as<U8>(as<U16>(levels) >> 8)};
    } else {
      return {Sums::kFillsBytes ? levels ^ kDotFlip : levels};
    }
  }

  LOWBIT_INLINE U32 levels() const {
    if constexpr (kIsWidened<Sums>) {
      return as<U32>(parts[0]) | as<U32>(parts[1]) << 8;
    } else {
      return as<U32>(of(parts[0]).parts[0]);
    }
  }
};

template <typename Sums>
LOWBIT_INLINE I32 start_sum(const RowSlab<Sums>& row, size_t run) {
  return Sums::kCentre == 0 ? I32{} : splat(row.starts[run]);
}

template <typename Sums>
LOWBIT_INLINE I32 add_step(I32 sums, const StepWeights<Sums>& weights, const RowSlab<Sums>& row,
                           size_t run, size_t step) {
  const auto word = [&](size_t at) LOWBIT_INLINE_LAMBDA {
    return splat(load<int32_t>(row.levels[run] + at + step * kStepLevels));
  };
#if LOWBIT_HAS_QUICK_DOT
  if constexpr (kIsWidened<Sums>) {
    sums = in_order(dot(sums, as<I16>(weights.parts[0]), as<I16>(word(0))));
    return in_order(dot(sums, as<I16>(weights.parts[1]), as<I16>(word(kRowBlock))));
  } else {
    const I16 pairs = multiply_pairs(weights.parts[0], as<S8>(word(0)));
    return in_order(as<I32>(as<U16>(sums) + as<U16>(pairs)));
  }
#else
  return dot_flipped(sums, weights.parts[0], as<S8>(word(0)));
#endif
}

template <typename Sums>
LOWBIT_INLINE F32 add_run(F32 total, I32 sums, const Range& range, const RowSlab<Sums>& row,
                          size_t run) {
  if constexpr (kIsShort<Sums>) sums = dot(I32{}, as<I16>(sums), splat(int16_t{1}));
  F32 products = to_float(sums);
  const F32 row_scale = splat(row.scales[run]);
  if constexpr (Sums::kHasOffset) {
    const F32 row_total = splat(row.totals[run]);
    if (Sums::kCentre != 0) products = fma(row_total, splat(float{Sums::kCentre}), products);
    return fma(fma(products, range.scale, row_total * range.offset), row_scale, total);
  } else {
    return fma(products, row_scale * range.scale, total);
  }
}

}  // namespace
}  // namespace lowbit::kernels
