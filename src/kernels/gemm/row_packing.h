// Prepares 8-bit rows for a CPU whose fast multiplication (vpmaddubsw) gives only 16 bits. For
// gemm.cpp only.
//
// That instruction adds two products, and saturates only if their two activations sum to more than
// 256. Activations that gather around a zero point near 128 are first lowered by a constant.
//
// A group of its results can also be added in 16 bits. Wrapping on the way is harmless if the sum
// of
// `(activation - centre) * weight` fits, and by Cauchy-Schwarz it does if the norms of the two
// factors multiply to at most 32767. The weights' largest norm gives each group a limit.
//
// The few steps that break either rule are outliers: the centre takes their place, and they are
// listed, to be multiplied exactly. Rows with too many are widened to 16 bits instead.
#pragma once

#include "kernels/gemm/row_sums.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kGroupBytes = kGroupSteps * kStepBytes;

LOWBIT_INLINE size_t packed_row_bytes(const LeftRows& rows) {
  return (rows.steps + kGroupSteps - 1) / kGroupSteps * kGroupBytes;
}

void choose_centre(const LeftRows& rows, PackedRows& packed) {
  // From here, a normal spread wraps below 0 about as often as its pairs exceed 256.
  constexpr size_t kLoweredCentre = 75;
  // A centre costs each panel about one more row, and a small one gains little.
  constexpr size_t kLeastCentre = 12;
  constexpr size_t kSamples = 4;
  packed.centre = packed.shift = 0;
  if (rows.count < kSamples) return;
  I32 lanes{};
  for (size_t sample = 0; sample < kSamples; ++sample) {
    lanes = add_row_bytes(lanes, rows, (2 * sample + 1) * rows.count / (2 * kSamples));
  }
  size_t bytes = 0;
  for (size_t run = 0; run < rows.run_count; ++run) bytes += kSamples * rows.runs[run].bytes;
  const size_t mean = static_cast<size_t>(sum_of_lanes(lanes)) / bytes;
  if (mean < kLeastCentre) return;
  packed.centre = static_cast<uint8_t>(mean);
  packed.shift = static_cast<uint8_t>(min<size_t>(max(mean, kLoweredCentre) - kLoweredCentre, 128));
}

// In pieces of the largest size that fits, the last of which overlaps the one before.
template <size_t Size = kBytes>
LOWBIT_INLINE void copy_runs(const std::byte* base, const size_t* offsets, size_t count,
                             size_t bytes, std::byte* to, size_t stride) {
  if constexpr (Size > kStepBytes) {
    if (bytes < Size) return copy_runs<Size / 2>(base, offsets, count, bytes, to, stride);
  }
  const size_t last = bytes - Size;
  for (size_t row = 0; row < count; ++row, to += stride) {
    const std::byte* from = base + offsets[row];
    store_bytes(to, load_bytes(from, Size), Size);
    for (size_t at = Size; Size == kBytes && at < last; at += Size)
      store(to + at, load<U8>(from + at));
    store_bytes(to + last, load_bytes(from + last, Size), Size);
  }
}

// The rows side by side, where they lie if they are so already. Each is filled up with the centre.
const std::byte* gather_rows(const LeftRows& rows, PackedRows& packed, std::byte* buffer) {
  const size_t stride = packed_row_bytes(rows);
  size_t misplaced = rows.run_count == 1 && rows.runs->bytes == stride ? 0 : 1;
  for (size_t row = 0; row < rows.count; ++row) {
    packed.offsets[row] = row * stride;
    misplaced |= rows.offsets[row] ^ row * stride;
  }
  if (misplaced == 0) return rows.base + rows.runs->offset;

  for (size_t row = 1; row <= rows.count; ++row) {
    store_bytes(buffer + row * stride - kGroupBytes, splat(packed.centre), kGroupBytes);
  }
  std::byte* to = buffer;
  for (const Run* run = rows.runs; run != rows.runs + rows.run_count; ++run) {
    const size_t bytes = (run->bytes + kStepBytes - 1) / kStepBytes * kStepBytes;
    copy_runs(rows.base + run->offset, rows.offsets, rows.count, bytes, to, stride);
    to += bytes;
  }
  return buffer;
}

// Each step gets the values of the one whose number differs in the bits of `Distance`.
template <size_t Distance>
LOWBIT_INLINE I16 exchange_steps(I16 values) {
  U8 sources{};
  LOWBIT_UNROLL
  for (size_t i = 0; i < kBytes; ++i)
    sources[i] = static_cast<uint8_t>(i % 16 ^ Distance * kStepBytes);
  return as<I16>(shuffle_in_blocks(as<U8>(values), sources));
}

// Adds to `is_outlier` the largest steps of each group whose norm is too large, so that the rest
// fit.
LOWBIT_INLINE I32 with_large_steps(I32 is_outlier, U8 bytes, U8 centre, I16 limits) {
  static_assert(kGroupSteps == 4);
  const U8 distances = max(bytes, centre) - min(bytes, centre);
  is_outlier |= as<I32>(as<S8>(distances) < 0);
  const I16 squares =
      (multiply_pairs(distances, as<S8>(distances)) >> 2) & as<I16>(is_outlier == 0);
  const I16 halves = squares + exchange_steps<1>(squares);
  return is_outlier |
         as<I32>((halves + exchange_steps<2>(halves) > limits) & (squares > limits >> 2));
}

// The share of outliers up to which a form repays its packing. The figures are cycles for a step of
// a row: those that the form saves in each panel and loses in packing, and those that an outlier
// takes.
LOWBIT_INLINE float most_outliers(bool has_limits, size_t panel_count) {
  const auto panels = static_cast<float>(panel_count);
  const float gain = has_limits ? 0.7F * panels - 0.5F : 0.5F * panels - 0.1F;
  return min(gain / (10 + 5 * panels), 1.0F / kStepsPerOutlier);
}

// Gives up, and returns false, if the outliers are too many or look set to be.
template <bool HasLimits>
bool remove_outliers(const std::byte* from, size_t total, size_t stride, const int16_t* limits,
                     size_t panels, PackedRows& packed) {
  // A word of flags for so many bytes, so that the scan has no branch to mispredict.
  constexpr size_t kChunk = 64 * kStepBytes;
  const auto bytes_per_outlier =
      static_cast<size_t>(kStepBytes / most_outliers(HasLimits, panels)) + 1;
  const U8 centre = splat(packed.centre);
  const U8 shift = splat(packed.shift);
  const size_t period = stride * ((kBytes + stride - 1) / stride);
  std::byte* const to = packed.bytes;
  Outlier* const outliers = packed.outliers;
  size_t found = 0;
  size_t column = 0;
  const auto scan = [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const U8 bytes = load_bytes(from + at, count);
    I32 is_outlier = hot_lanes(bytes - shift) | as<I32>(max(bytes, shift) - bytes);
    if constexpr (HasLimits) {
      is_outlier = with_large_steps(is_outlier, bytes, centre, load<I16>(limits + column / 2));
      column = min(column + kBytes, column + kBytes - period);
    }
    store(to + at, as<U8>(is_outlier == 0 ? as<I32>(bytes) : as<I32>(centre)) - shift);
    return uint64_t{nonzero_lanes(is_outlier) & ((1U << count / kStepBytes) - 1)};
  };
  for (size_t first = 0; first < total; first += kChunk) {
    uint64_t flags = 0;
    for_each_piece<kBytes>(min(kChunk, total - first),
                           [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
                             flags |= scan(first + at, count) << at / kStepBytes;
                           });
    for (; flags != 0; flags &= flags - 1) {
      const size_t step = first / kStepBytes + static_cast<size_t>(__builtin_ctzll(flags));
      outliers[found++] = {0, static_cast<uint32_t>(step), load<int32_t>(from + step * kStepBytes)};
    }
    if (found * bytes_per_outlier > min(total, 2 * first + 8 * kChunk)) return false;
  }
  const auto row_steps = static_cast<uint32_t>(stride / kStepBytes);
  for (Outlier* next = outliers; next != outliers + found; ++next) {
    *next = {next->step / row_steps, next->step % row_steps, next->bytes};
  }
  packed.outlier_count = found;
  return true;
}

// The even bytes of all rows as 16-bit values, and then the odd ones, which may replace `from`.
void widen_rows(const std::byte* from, size_t total, std::byte* to) {
  for_each_piece<kBytes>(total, [=](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const auto pairs = as<U16>(load_bytes(from + at, count));
    store_bytes(to + at, as<U8>(pairs & 0xFF), count);
    store_bytes(to + total + kPackingSlack + at, as<U8>(pairs >> 8), count);
  });
}

void pack_rows(const LeftRows& rows, const int16_t* limits, size_t panels, PackedRows& packed) {
  using enum PackedRows::Form;
  // Both of these forms take a pass over each panel, which so many rows repay.
  constexpr size_t kLeastRowsForShortSums = 6;
  constexpr size_t kLeastRowsToWiden = 12;
  const size_t stride = packed_row_bytes(rows);
  const size_t total = rows.count * stride;
  choose_centre(rows, packed);
  const std::byte* from = gather_rows(rows, packed, packed.bytes + total + kPackingSlack);
  if (limits != nullptr && rows.count >= kLeastRowsForShortSums &&
      remove_outliers<true>(from, total, stride, limits, panels, packed)) {
    packed.form = short_sums;
  } else if (remove_outliers<false>(from, total, stride, nullptr, panels, packed)) {
    packed.form = quick;
  } else if (rows.count >= kLeastRowsToWiden) {
    widen_rows(from, total, packed.bytes);
    packed.form = widened;
  } else {
    packed.form = none;
  }
}

void raise_norms(const std::byte* weights, size_t steps, size_t vectors, int32_t* norms) {
  for (size_t first = 0; first < steps; first += kGroupSteps, norms += 2 * kLanes) {
    for (size_t v = 0; v < vectors; ++v) {
      I32 sums[2] = {};
      for (size_t step = first; step < min(first + kGroupSteps, steps); ++step) {
        const S8 values = load<S8>(weights + (step * vectors + v) * kBytes);
        const U8 sizes = min(as<U8>(values), -as<U8>(values));
        // Negated, because twice 128 squared fits 16 bits only so.
        const I32 squares = as<I32>(multiply_pairs(sizes, as<S8>(-sizes)));
        sums[0] = dot(sums[0], as<I16>(squares), as<I16>(splat(0xFFFF)));
        sums[1] -= squares >> 16;
      }
      store(norms, max(load<I32>(norms), sums[0]));
      store(norms + kLanes, max(load<I32>(norms + kLanes), sums[1]));
    }
  }
}

}  // namespace
}  // namespace lowbit::kernels
