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

/// With `v = x * factors`, a row's scale is `max(max(|v|) / limit, least_scale)`, and its levels
/// are `v * (1 / scale)` or `v / scale`, rounded and saturated. A row whose scale is not finite has
/// levels of 0.
struct RowQuantization {
  size_t length;
  const float* factors;  ///< One for each element of a row; null for ones.
  float limit;           ///< From 1 to 2^16.
  float least_scale;     ///< Positive, finite and not subnormal.
  bool divides;
  uint8_t flip;  ///< 0 for u8 levels, which are 128 higher, and 0x80 for s8.
};

struct DynamicKernels {
  /// Widens `range` to include the values.
  void (*widen_range)(const float* values, size_t count, RangeBits& range);
  void (*quantize_rows)(const RowQuantization& how, const float* values, size_t rows,
                        uint8_t* levels, float* scales);
  /// `to = from - factor * values`, modulo 2^32. `to` may be `from`.
  void (*subtract_multiples)(const int32_t* from, int32_t factor, const int32_t* values,
                             size_t count, int32_t* to);
  /// `to = factor * values`.
  void (*scale)(float factor, const float* values, size_t count, float* to);
  /// The sum of each column of an s8 panel of kernels/gemm, modulo 2^32.
  void (*sum_columns)(const std::byte* panel, size_t steps, size_t columns, int32_t* sums);
};

}  // namespace lowbit::kernels
