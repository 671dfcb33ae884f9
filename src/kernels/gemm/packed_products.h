// The product for each form of packed rows; row_packing.h says why each is exact. For gemm.cpp
// only.
#pragma once

#include "kernels/gemm/row_packing.h"
#include "kernels/gemm/tiles.h"

namespace lowbit::kernels {
namespace {

LOWBIT_INLINE I16 even_weights(S8 weights) { return as<I16>(as<U16>(weights) << 8) >> 8; }
LOWBIT_INLINE I16 odd_weights(S8 weights) { return as<I16>(weights) >> 8; }

struct QuickDot : IntegerDot {
  static constexpr size_t kSpare = 3;
  static LOWBIT_INLINE I32 add(I32 sums, I32 a, I32 b) {
    return dot_quick(sums, as<U8>(a), as<S8>(b));
  }
};

/// Its registers hold the 16-bit sums of a group, and the 32-bit ones stay in memory. A centre
/// makes each group start from the values in the job's `widened`.
template <bool HasCentre>
struct ShortSums : SingleSteps {
  static constexpr size_t kSpare = 2;
};

template <size_t Rows, size_t Vectors, bool HasCentre>
LOWBIT_INLINE void accumulate_tile(ShortSums<HasCentre> /*kind*/, const PanelJob& job,
                                   const Tile& tile) {
  int32_t* const out = tile.sums;
  const auto each_sum = [](const auto& body) LOWBIT_INLINE_LAMBDA {
    LOWBIT_UNROLL
    for (size_t i = 0; i < Rows * Vectors; ++i) body(i / Vectors, i % Vectors);
  };
  const std::byte* rows[Rows];
  LOWBIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) rows[r] = job.rows.base + job.rows.offsets[tile.first_row + r];
  const int32_t* const initial = tile.initial;
  const size_t initial_stride = tile.initial_stride;
  each_sum([&](size_t r, size_t v) LOWBIT_INLINE_LAMBDA {
    store(out + r * kPanelColumns + v * kLanes,
          load<I32>(initial + r * initial_stride + v * kLanes));
  });

  const std::byte* weights = tile.weights;
  const std::byte* starts = job.widened;
  const std::byte* upcoming = tile.upcoming;
  const size_t upcoming_stride = tile.upcoming_stride;
  const size_t end = job.rows.steps * kStepBytes;
  U16 sums[Rows][Vectors];
  const auto take_step = [&](size_t at, bool is_first) LOWBIT_INLINE_LAMBDA {
    S8 columns[Vectors];
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) columns[v] = load<S8>(weights + v * kBytes);
    weights += Vectors * kBytes;
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      const U8 left = as<U8>(splat(load<int32_t>(rows[r] + at)));
      LOWBIT_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        const U16 before = !is_first   ? sums[r][v]
                           : HasCentre ? load<U16>(starts + v * kBytes)
                                       : U16{};
        sums[r][v] = as<U16>(in_order(as<I32>(before + as<U16>(multiply_pairs(left, columns[v])))));
        asm volatile("" ::: "memory");  // Or the compiler hoists loads until the sums spill.
      }
    }
  };
  const auto finish_group = [&]() LOWBIT_INLINE_LAMBDA {
    starts += Vectors * kBytes;
    static constexpr int32_t kOnes = 0x10001;
    const int32_t* address = &kOnes;
    asm volatile("" : "+r"(address));  // Read anew each time, since no register is free to keep it.
    const auto ones = as<I16>(splat(*address));
    each_sum([&](size_t r, size_t v) LOWBIT_INLINE_LAMBDA {
      int32_t* total = out + r * kPanelColumns + v * kLanes;
      store(total, dot(load<I32>(total), as<I16>(sums[r][v]), ones));
    });
  };
  size_t at = 0;
  for (; at + kGroupBytes <= end; at += kGroupBytes) {
    LOWBIT_UNROLL
    for (size_t step = 0; step < kGroupSteps; ++step) {
      if (step % 2 == 0) __builtin_prefetch(upcoming + step * upcoming_stride, 0, 2);
      take_step(at + step * kStepBytes, step == 0);
    }
    upcoming += kGroupSteps * upcoming_stride;
    finish_group();
  }
  if (at == end) return;
  take_step(at, true);
  while ((at += kStepBytes) < end) take_step(at, false);
  finish_group();
}

class AddOutliers {
 public:
  LOWBIT_INLINE void operator()(const PanelJob& job, const RowSums& block) {
    const Outlier* const outliers = job.packed->outliers;
    const size_t count = job.packed->outlier_count;
    const I16 centre = splat(int16_t{job.packed->centre});
    const std::byte* const weights = job.weights;
    const size_t vectors = job.vectors;
    size_t next = next_;
    for (; next < count && outliers[next].row < block.first_row + block.rows; ++next) {
      const auto [row, step, bytes] = outliers[next];
      const I16 even = as<I16>(as<U16>(splat(bytes)) & 0xFF) - centre;
      const I16 odd = as<I16>(as<U16>(splat(bytes)) >> 8) - centre;
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        if (v >= vectors) break;
        const S8 columns = load<S8>(weights + (step * vectors + v) * kBytes);
        int32_t* sums = block.sums + (row - block.first_row) * kPanelColumns + v * kLanes;
        store(sums,
              dot(dot(load<I32>(sums), even, even_weights(columns)), odd, odd_weights(columns)));
      }
    }
    next_ = next;
  }

 private:
  size_t next_ = 0;
};

// Each group starts from minus what the lowered centre adds to it, which leaves centred products.
void multiply_centred(const PanelJob& job) {
  const U8 ones = splat(uint8_t{1});
  const I16 centre = splat(int16_t{job.packed->centre});
  const auto lowered = as<U16>(splat(static_cast<int16_t>(job.packed->shift - job.packed->centre)));
  const size_t steps = job.rows.steps;
  const size_t stride = job.vectors * kBytes;
  I32 offsets[kPanelVectors] = {};
  for (size_t v = 0; v < job.vectors; ++v) {
    const std::byte* weights = job.weights + v * kBytes;
    std::byte* starts = job.widened + v * kBytes;
    I32 offset{};
    for (size_t first = 0; first < steps; first += kGroupSteps, starts += stride) {
      I16 total{};
      LOWBIT_UNROLL
      for (size_t step = 0; step < kGroupSteps; ++step, weights += stride) {
        if (first + step == steps) break;
        total += multiply_pairs(ones, load<S8>(weights));
      }
      store(starts, as<U16>(total) * lowered);
      offset = dot(offset, total, centre);
    }
    offsets[v] = offset;
  }
  multiply_with_offsets(job, offsets, multiply<ShortSums<true>, AddOutliers>);
}

// The even and the odd bytes are two runs of 16-bit steps.
void multiply_widened(PanelJob job) {
  const size_t steps = job.rows.steps;
  const size_t size = steps * job.vectors * kBytes;
  for (size_t at = 0; at < size; at += kBytes) {
    const S8 weights = load<S8>(job.weights + at);
    store(job.widened + at, even_weights(weights));
    store(job.widened + size + at, odd_weights(weights));
  }
  const Run runs[] = {
      {0, steps * kStepBytes},
      {job.rows.count * packed_row_bytes(job.rows) + kPackingSlack, steps * kStepBytes}};
  job.rows = {job.rows.base, job.rows.offsets, job.rows.count, runs, 2, 2 * steps};
  job.weights = job.widened;
  multiply<ShortDot>(job);
}

void multiply_packed(const PanelJob& given) {
  using enum PackedRows::Form;
  const PackedRows& packed = *given.packed;
  if (packed.form == none) return multiply<IntegerDot>(given);
  const Run run = {0, given.rows.steps * kStepBytes};
  PanelJob job = given;
  job.rows = {packed.bytes, packed.offsets, given.rows.count, &run, 1, given.rows.steps};
  if (packed.form == widened) return multiply_widened(job);
  if (packed.form == short_sums) {
    return packed.centre == 0 ? multiply<ShortSums<false>, AddOutliers>(job)
                              : multiply_centred(job);
  }
  if (packed.shift == 0) return multiply<QuickDot, AddOutliers>(job);
  multiply_with_offset(job, multiply<QuickDot, AddOutliers>,
                       [shift = splat(packed.shift)](I32 sums, S8 weights)
                           LOWBIT_INLINE_LAMBDA { return dot_quick(sums, shift, weights); });
}

}  // namespace
}  // namespace lowbit::kernels
