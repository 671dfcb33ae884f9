// Reading a panel's records, and adding a block's integer sums to the float ones. For
// block_product.cpp only.
#pragma once

#include "kernels/block_product/block_product.h"
#include "kernels/gemm/panel_width.h"
#include "kernels/output_stage/prefetch.h"
#include "simd/flipped_dot.h"

namespace lowbit::kernels {
namespace {

// One word of every column.
constexpr size_t kWordRowBytes = kPanelVectors * kBytes;

// A product of few rows waits for memory, and the hardware does not prefetch across pages.
LOWBIT_INLINE void prefetch_later(const std::byte* word_row) {
  constexpr size_t kAhead = 2048;
  LOWBIT_UNROLL
  for (size_t at = 0; at < kWordRowBytes; at += kCacheLine) prefetch(word_row, kAhead + at);
}

/// Gives each record's zero points as floats.
class ZeroPointReader {
 public:
  LOWBIT_INLINE explicit ZeroPointReader(const BlockFormat& format) : kind_(format.zero_points) {
    LOWBIT_UNROLL
    for (F32& vector : widened_) vector = splat(format.shared_zero_point);
  }

  LOWBIT_INLINE const std::byte* operator()(const std::byte* record) {
    const std::byte* stored = record + kWordRowBytes;
    if (kind_ == ZeroPoints::bytes) {
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        widened_[v] = to_float(widen_low(load_bytes(stored + v * kLanes, kLanes)));
      }
    }
    return kind_ == ZeroPoints::floats ? stored : reinterpret_cast<const std::byte*>(widened_);
  }

 private:
  F32 widened_[kPanelVectors];
  ZeroPoints kind_;
};

/// Field `i` of each byte of a word, in its lowest bits.
template <size_t Bits>
LOWBIT_INLINE U8 field_of(U8 word, size_t i) {
  return as<U8>(as<U32>(word) >> i * Bits) & static_cast<uint8_t>((1 << Bits) - 1);
}

LOWBIT_INLINE S8 four_levels(const std::byte* at) { return as<S8>(splat(load<int32_t>(at))); }

/// Completes the integer sums of one row's block, for a dot product that flips whole bytes of
/// weights and for a row with a zero point.
template <size_t Bits>
LOWBIT_INLINE void correct_sums(I32 (&dots)[kPanelVectors], const BlockFormat& format,
                                const std::byte* record, const std::byte* head) {
  if constexpr (Bits == 8 && kDotFlip != 0) {
    const I32 flip = splat(load<int32_t>(head + offsetof(RowBlockHead, stored_sum)) * kDotFlip);
    LOWBIT_UNROLL
    for (I32& sums : dots) sums = wrapping_add(sums, flip);
  }
  if (format.totals_offset == 0) [[likely]]
    return;
  const auto zero_point = load<uint32_t>(head + offsetof(RowBlockHead, zero_point));
  LOWBIT_UNROLL
  for (size_t v = 0; v < kPanelVectors; ++v) {
    dots[v] = as<I32>(as<U32>(dots[v]) -
                      load<U32>(record + format.totals_offset + v * kBytes) * zero_point);
  }
}

struct BlockParams {
  LOWBIT_INLINE BlockParams(const std::byte* record, const std::byte* listed_zero_points) {
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) {
      scales[v] = load<F32>(record + v * kBytes);
      zero_points[v] = load<F32>(listed_zero_points + v * kBytes);
    }
  }

  /// Adds one row's block to its float sums.
  LOWBIT_INLINE void add(const F32 (&dots)[kPanelVectors], const std::byte* head,
                         void* sums) const {
    const F32 row_scale = splat(load<float>(head + offsetof(RowBlockHead, scale)));
    const F32 level_sum = splat(load<float>(head + offsetof(RowBlockHead, level_sum)));
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) {
      std::byte* sum = static_cast<std::byte*>(sums) + v * kBytes;
      const F32 centred = fma(zero_points[v], -level_sum, dots[v]);
      store(sum, fma(centred, row_scale * scales[v], load<F32>(sum)));
    }
  }

  LOWBIT_INLINE void add(const I32 (&dots)[kPanelVectors], const std::byte* head,
                         void* sums) const {
    F32 rounded[kPanelVectors];
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) rounded[v] = to_float(dots[v]);
    add(rounded, head, sums);
  }

  F32 scales[kPanelVectors];
  F32 zero_points[kPanelVectors];
};

}  // namespace
}  // namespace lowbit::kernels
