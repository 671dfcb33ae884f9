// How a key-value cache that a model takes and returns stores one head of one token.
#pragma once

#include "ops/elementwise/cast.h"

namespace lowbit::ops {

/// Rows of f32, f16 or bf16; of s8 levels; or of u8, with two 4-bit levels in each byte: the first
/// in the low half, and each raised by 8. A level is `clamp(rne(x * (1 / scale)))`.
class CacheRows {
 public:
  /// The one scale, or one for each channel of the head. Float rows have none.
  struct Scales {
    const float* values = nullptr;
    size_t stride = 0;
  };

  CacheRows(DType type, size_t channels, const kernels::Table& table);

  /// The size of the cache's last axis.
  static int64_t stored_size(DType type, int64_t channels);
  size_t row_bytes() const { return row_bytes_; }

  void encode(const float* from, Scales scales, std::byte* to) const;
  void decode(const std::byte* from, size_t rows, Scales scales, float* to) const;

 private:
  DType type_;
  size_t channels_;
  size_t row_bytes_;
  Converter widen_;
  Converter narrow_;
};

}  // namespace lowbit::ops
