// How a tile of sums takes its steps. For gemm.cpp only.
//
// Each kind has `broadcast` and `add` for one step. On Arm, where a broadcast from memory takes a
// slot from the arithmetic, it also has a long step, which reads several steps of a row at once.
#pragma once

#include "kernels/gemm/gemm.h"
#include "kernels/gemm/panel_width.h"
#include "simd/flipped_dot.h"

namespace lowbit::kernels {
namespace {

// kSpare counts the registers that a step needs beside the sums and the panel's weights, and
// kSpareForRow those that it needs for each row.
struct SingleSteps {
  static constexpr size_t kSpare = 1;
  static constexpr size_t kSpareForRow = 0;
  static constexpr size_t kLongStep = 0;
  static constexpr bool kWidens = false;
};

struct FloatSteps : SingleSteps {
  using Sum = F32;
  static LOWBIT_INLINE F32 prepare(F32 left) { return left; }
  static LOWBIT_INLINE F32 broadcast(const std::byte* at) { return splat(load<float>(at)); }
  static LOWBIT_INLINE F32 add(F32 sums, F32 a, F32 b) { return fma(a, b, sums); }
};

/// Leaves out what `add_flip` adds.
struct IntegerSteps : SingleSteps {
  using Sum = I32;
  static constexpr size_t kSpare = kHasDotInstruction ? 1 : kPanelVectors + 4 + kRegisters / 32;
  static LOWBIT_INLINE I32 prepare(I32 left) { return as<I32>(as<U8>(left) ^ kDotFlip); }
  static LOWBIT_INLINE I32 broadcast(const std::byte* at) {
    return prepare(splat(load<int32_t>(at)));
  }
  static LOWBIT_INLINE I32 add(I32 sums, I32 a, I32 b) {
    return dot_flipped(sums, as<U8>(a), as<S8>(b));
  }
};

struct ShortDot : SingleSteps {
  using Sum = I32;
  static constexpr size_t kSpare = kRegisters >= 32 ? 3 : 2;
  static LOWBIT_INLINE I32 broadcast(const std::byte* at) { return splat(load<int32_t>(at)); }
  static LOWBIT_INLINE I32 add(I32 sums, I32 a, I32 b) { return dot(sums, as<I16>(a), as<I16>(b)); }
};

#ifndef LOWBIT_HAS_LANE_FORMS

constexpr float kByteRate = LOWBIT_HAS_QUICK_DOT ? kBytes : 2 * kBytes;
constexpr float kShortRate = LOWBIT_HAS_QUICK_DOT ? 0.75F * kBytes : kBytes;

using FloatDot = FloatSteps;
using IntegerDot = IntegerSteps;

#else

// For a core with two vector units. Arm has no dot product of 16-bit values.
constexpr float kByteRate = kHasDotInstruction ? 32 : 6;
constexpr float kShortRate = 4;

template <size_t Lane>
LOWBIT_INLINE F32 add_lane(F32 sums, F32 a, F32 b) {
  return fma_lane<Lane>(a, b, sums);
}

template <size_t Lane>
LOWBIT_INLINE I32 add_lane(I32 sums, I32 a, I32 b) {
  return dot_lane<Lane>(sums, as<FlippedBytes>(a), as<S8>(b));
}

/// A vector of each row gives one step for each of its lanes.
template <typename Steps, size_t Spare>
struct LaneSteps : Steps {
  using Sum = typename Steps::Sum;
  static constexpr size_t kSpare = Spare;
  static constexpr size_t kSpareForRow = 1;
  static constexpr size_t kLongStep = kLanes;

  template <size_t Rows, size_t Vectors>
  static LOWBIT_INLINE void rearrange(Sum (&/*sums*/)[Rows][Vectors]) {}

  template <size_t Rows, size_t Vectors>
  static LOWBIT_INLINE void add_long(Sum (&sums)[Rows][Vectors], const std::byte* (&rows)[Rows],
                                     size_t at, const std::byte* weights) {
    Sum left[Rows];
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) left[r] = Steps::prepare(load<Sum>(rows[r] + at));
    add_lanes<0>(sums, left, weights);
  }

  template <size_t Lane, size_t Rows, size_t Vectors>
  static LOWBIT_INLINE void add_lanes(Sum (&sums)[Rows][Vectors], const Sum (&left)[Rows],
                                      const std::byte* weights) {
    Sum columns[Vectors];
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) columns[v] = load<Sum>(weights + v * kBytes);
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      LOWBIT_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = add_lane<Lane>(sums[r][v], left[r], columns[v]);
      }
    }
    if constexpr (Lane + 1 < kLanes) add_lanes<Lane + 1>(sums, left, weights + Vectors * kBytes);
  }
};

using FloatDot = LaneSteps<FloatSteps, 1>;

#ifndef LOWBIT_HAS_MATRIX_DOT

using IntegerDot = LaneSteps<IntegerSteps, kHasDotInstruction ? 2 : 6>;

#else

/// Two steps of two rows and two columns in one instruction. Zipping the weights of two steps gives
/// its operands, so the panels keep their layout.
struct IntegerDot : IntegerSteps {
  static constexpr size_t kSpare = 3;
  static constexpr size_t kLongStep = 2;

  template <size_t Size, bool High>
  static LOWBIT_INLINE I32 zip(I32 a, I32 b) {
    return as<I32>(zip_in_blocks<Size, High>(as<U8>(a), as<U8>(b)));
  }

  /// Turns each pair of rows into 2 x 2 blocks, or back.
  template <size_t Rows, size_t Vectors>
  static LOWBIT_INLINE void rearrange(I32 (&sums)[Rows][Vectors]) {
    LOWBIT_UNROLL
    for (size_t r = 0; r + 1 < Rows; r += 2) {
      LOWBIT_UNROLL
      for (size_t v = 0; v < Vectors; ++v) exchange_halves(sums[r][v], sums[r + 1][v]);
    }
  }

  template <size_t Rows, size_t Vectors>
  static LOWBIT_INLINE void add_long(I32 (&sums)[Rows][Vectors], const std::byte* (&rows)[Rows],
                                     size_t at, const std::byte* weights) {
    const auto read = [&](size_t r) LOWBIT_INLINE_LAMBDA {
      return r < Rows ? as<I32>(load_bytes(rows[r] + at, 2 * kStepBytes)) : I32{};
    };
    I32 pairs[(Rows + 1) / 2];
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; r += 2) {
      pairs[r / 2] = r + 1 < Rows ? zip<8, false>(read(r), read(r + 1)) : read(r);
    }
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      const I32 first = load<I32>(weights + v * kBytes);
      const I32 second = load<I32>(weights + (Vectors + v) * kBytes);
      if constexpr (Rows % 2 != 0) {
        I32& odd = sums[Rows - 1][v];
        odd = add_lane<1>(add_lane<0>(odd, pairs[Rows / 2], first), pairs[Rows / 2], second);
      }
      const I32 columns[] = {zip<4, false>(first, second), zip<4, true>(first, second)};
      LOWBIT_UNROLL
      for (size_t r = 0; r < Rows / 2 * 2; ++r) {
        sums[r][v] = dot_matrix(sums[r][v], as<U8>(pairs[r / 2]), as<S8>(columns[r % 2]));
      }
    }
  }
};

#endif
#endif

/// Float steps whose weights have 16 bits, in tiles of the same size. With `Keeps`, they also write
/// the widened weights out.
template <bool IsBf16, bool Keeps = false>
struct WideningDot : FloatDot {
  using Keeping = WideningDot<IsBf16, true>;
  static constexpr size_t kLongStep = 0;
  static constexpr bool kWidens = true;
  static constexpr bool kKeeps = Keeps;
  static LOWBIT_INLINE F32 widen(const std::byte* at) {
    return IsBf16 ? load_bf16(at) : load_f16(at);
  }
};

}  // namespace
}  // namespace lowbit::kernels
