// What integer products work out in each run, if their parameters or weights are not constants.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

/// A range that includes zero, as the bits of its ends. The larger of two `low`s as unsigned
/// integers is the lower float, and the larger of two `high`s as signed integers the higher one;
/// a NaN wins at one end.
struct RangeBits {
  uint32_t low = 0x80000000;
  int32_t high = 0;
};

struct DynamicKernels {
  /// Widens `range` to include the values.
  void (*widen_range)(const float* values, size_t count, RangeBits& range);
  /// `to = from - factor * values`, modulo 2^32. `to` may be `from`.
  void (*subtract_multiples)(const int32_t* from, int32_t factor, const int32_t* values,
                             size_t count, int32_t* to);
  /// `to = factor * values`.
  void (*scale)(float factor, const float* values, size_t count, float* to);
  /// The sum of each column of an s8 panel of kernels/gemm, modulo 2^32.
  void (*sum_columns)(const std::byte* panel, size_t steps, size_t columns, int32_t* sums);
};

}  // namespace lowbit::kernels
