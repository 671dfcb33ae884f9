// For gemm.cpp only.
#pragma once

#include "kernels/body.h"
#include "kernels/gemm/gemm.h"

namespace lowbit::kernels {
namespace {

LOWBIT_INLINE I32 add_row_bytes(I32 lanes, const LeftRows& rows, size_t row) {
  for (const Run* run = rows.runs; run != rows.runs + rows.run_count; ++run) {
    const std::byte* start = rows.base + rows.offsets[row] + run->offset;
    for_each_piece<kBytes>(run->bytes, [&](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
      lanes = dot(lanes, load_bytes(start + at, count), as<S8>(splat(uint8_t{1})));
    });
  }
  return lanes;
}

LOWBIT_INLINE int32_t sum_of_lanes(I32 lanes) {
  int32_t sum = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
  return sum;
}

void sum_rows(const LeftRows& rows, int32_t* sums) {
  for (size_t row = 0; row < rows.count; ++row)
    sums[row] = sum_of_lanes(add_row_bytes(I32{}, rows, row));
}

}  // namespace
}  // namespace lowbit::kernels
