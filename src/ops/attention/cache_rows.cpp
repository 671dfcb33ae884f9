#include "ops/attention/cache_rows.h"

#include <algorithm>
#include <cmath>

#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

constexpr int kHalfByteOffset = 8;

// A scale of 0 stands for 1 here, and a NaN has the level 0.
int cache_level(float value, float scale, float limit) {
  const float level = std::rint(scale == 0 ? value : value * (1 / scale));
  return std::isnan(level) ? 0 : static_cast<int>(std::clamp(level, -limit, limit - 1));
}

}  // namespace

CacheRows::CacheRows(DType type, size_t channels, const kernels::Table& table)
    : type_(type),
      channels_(channels),
      row_bytes_(storage_size(type, stored_size(type, static_cast<int64_t>(channels)))),
      widen_(type, DType::f32, table),
      narrow_(DType::f32, type, table) {}

int64_t CacheRows::stored_size(DType type, int64_t channels) {
  return type == DType::u8 ? ceil_div(channels, 2) : channels;
}

void CacheRows::encode(const float* from, Scales scales, std::byte* to) const {
  if (is_float(type_)) return narrow_(from, to, channels_);
  const auto level = [&](size_t channel, float limit) {
    if (channel == channels_) return 0;
    return cache_level(from[channel], scales.values[channel * scales.stride], limit);
  };
  for (size_t i = 0; i < row_bytes_; ++i) {
    const auto half = [&](size_t channel) {
      return level(channel, kHalfByteOffset) + kHalfByteOffset;
    };
    to[i] = static_cast<std::byte>(type_ == DType::s8 ? level(i, 128)
                                                      : half(2 * i) + 16 * half(2 * i + 1));
  }
}

void CacheRows::decode(const std::byte* from, size_t rows, Scales scales, float* to) const {
  if (type_ != DType::u8) widen_(from, to, rows * channels_);
  if (is_float(type_)) return;
  for (size_t row = 0; row < rows; ++row, from += row_bytes_, to += channels_) {
    for (size_t i = 0; type_ == DType::u8 && i < channels_; ++i) {
      to[i] =
          static_cast<float>((static_cast<int>(from[i / 2]) >> i % 2 * 4 & 15) - kHalfByteOffset);
    }
    for (size_t i = 0; i < channels_; ++i) to[i] *= scales.values[i * scales.stride];
  }
}

}  // namespace lowbit::ops
