// What a product needs to know of its rows, whatever the weights. For gemm.cpp only.
#pragma once

#include "kernels/body.h"
#include "kernels/gemm/gemm.h"

namespace lowbit::kernels {
namespace {

// Calls `body(bytes, step, count)` on one row, a vector at a time. `Unit` is what run lengths round
// up to.
template <size_t Unit, typename Body>
LOWBIT_INLINE void scan_row(const LeftRows& rows, size_t row, const Body& body) {
  size_t step = 0;
  for (const Run* run = rows.runs; run != rows.runs + rows.run_count; ++run) {
    const std::byte* start = rows.base + rows.offsets[row] + run->offset;
    const size_t bytes = (run->bytes + Unit - 1) / Unit * Unit;
    for_each_piece<kBytes>(bytes, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      body(load_bytes(start + at, count), step + at / kStepBytes, count);
    });
    step += bytes / kStepBytes;
  }
}

int32_t sum_row_bytes(const LeftRows& rows, size_t row) {
  I32 lanes{};
  scan_row<1>(rows, row, [&](U8 bytes, size_t /*step*/, size_t /*count*/) LOWBIT_INLINE_LAMBDA {
    lanes = dot(lanes, bytes, as<S8>(splat(uint8_t{1})));
  });
  int32_t sum = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
  return sum;
}

void sum_rows(const LeftRows& rows, int32_t* sums) {
  for (size_t row = 0; row < rows.count; ++row) sums[row] = sum_row_bytes(rows, row);
}

#if LOWBIT_HAS_QUICK_DOT

template <bool Lowers>
void list_hot_steps(const LeftRows& rows, HotRows& hot) {
  const size_t capacity = hot.capacity;
  const U8 shift = splat(hot.shift);
  size_t found = 0;
  for (size_t row = 0; row < rows.count; ++row) {
    // Gives up early at twice the pace that would fill the list.
    if (found > capacity || found * rows.count > 2 * capacity * (row + 8)) {
      found = capacity + 1;
      break;
    }
    const size_t offset = row * rows.steps * kStepBytes;
    if constexpr (Lowers) hot.lowered_offsets[row] = offset;
    std::byte* const lowered = hot.lowered + offset;
    scan_row<kStepBytes>(rows, row, [&](U8 bytes, size_t step, size_t count) LOWBIT_INLINE_LAMBDA {
      I32 is_hot = hot_lanes(Lowers ? bytes - shift : bytes);
      if constexpr (Lowers) {
        is_hot |= as<I32>(bytes < shift);
        store_bytes(lowered + step * kStepBytes, bytes - shift, count);
      }
      if (__builtin_expect(static_cast<long>(any(is_hot)), 0) == 0) return;
      for (size_t lane = 0; lane < count / kStepBytes; ++lane) {
        if (is_hot[lane] == 0) continue;
        if (found < capacity) {
          hot.steps[found] = {static_cast<uint32_t>(row), static_cast<uint32_t>(step + lane),
                              as<I32>(bytes)[lane]};
        }
        ++found;
      }
    });
  }
  hot.count = found;
}

// From the mean of a few rows. At most 128, so that a pair of shifts cannot saturate.
uint8_t shift_for(const LeftRows& rows) {
  // From here, a normal spread wraps below 0 about as often as its pairs exceed 256.
  constexpr size_t kCentre = 75;
  constexpr size_t kLeastMean = 100;
  constexpr size_t kSamples = 4;
  size_t total = 0;
  for (size_t sample = 0; sample < kSamples; ++sample) {
    total += static_cast<size_t>(sum_row_bytes(rows, sample * rows.count / kSamples));
  }
  const size_t mean = total / (kSamples * rows.steps * kStepBytes);
  return mean < kLeastMean ? 0 : static_cast<uint8_t>(min<size_t>(mean - kCentre, 128));
}

void find_hot_steps(const LeftRows& rows, HotRows& hot) {
  // Lowering costs each panel about one more row.
  constexpr size_t kLeastRowsToLower = 4;
  hot.shift = rows.count < kLeastRowsToLower ? 0 : shift_for(rows);
  (hot.shift == 0 ? list_hot_steps<false> : list_hot_steps<true>)(rows, hot);
}

#endif

}  // namespace
}  // namespace lowbit::kernels
