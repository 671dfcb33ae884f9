// Kernels that find the greatest or least floats. Only reduction.cpp includes this file.
#pragma once

#include "kernels/body.h"
#include "kernels/reduction/reduction.h"
#include "kernels/short_rows.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

/// The best key that each lane has met, and where. Keys are integers in the order of the search.
class Leaders {
 public:
  LOWBIT_INLINE explicit Leaders(const ExtremeSearch& search)
      : flip_(splat(search.seeks_greatest ? 0 : -1)), leeway_(splat(search.takes_last ? 1 : 0)) {}

  LOWBIT_INLINE void meet(F32 values, size_t count, I32 places) {
    const I32 bits = as<I32>(values + 0.0F);
    const I32 ordered = bits ^ ((bits >> 31) & INT32_MAX) ^ flip_;
    // NOLINTNEXTLINE(misc-redundant-expression): a NaN differs from itself.
    I32 keys = values == values ? ordered : splat(INT32_MAX);
    if (count < kLanes) keys = first_lanes(count) ? keys : splat(INT32_MIN);
    places_ = keys > keys_ - leeway_ ? places : places_;
    keys_ = keys > keys_ ? keys : keys_;
  }

  LOWBIT_INLINE I32 places() const { return places_; }

  LOWBIT_INLINE int32_t place_of_best() const {
    // With its bits flipped, the first place is the greatest.
    const I32 flip = leeway_ - 1;
    return greatest(keys_ == greatest(keys_) ? places_ ^ flip : splat(INT32_MIN)) ^ flip[0];
  }

 private:
  LOWBIT_INLINE static int32_t greatest(I32 lanes) {
    const auto larger = [](F32 a, F32 b) { return as<I32>(a) > as<I32>(b) ? a : b; };
    return as<I32>(combine_within<kLanes / 2>(as<F32>(lanes), larger))[0];
  }

  I32 flip_;
  I32 leeway_;
  I32 keys_ = splat(INT32_MIN + 1);  // Below the key of any float.
  I32 places_{};
};

void search_columns(const ExtremeSearch& search) {
  const float* input = search.input;
  for_each_piece<kLanes>(search.lines, [&](size_t line, size_t count) LOWBIT_INLINE_LAMBDA {
    Leaders leaders(search);
    I32 places{};
    for (size_t i = 0; i < search.length; ++i, places += 1) {
      leaders.meet(load_lanes(input + i * search.stride + line, count), kLanes, places);
    }
    store_lanes(search.places + line, leaders.places(), count);
  });
}

void find_extremes(const ExtremeSearch& search) {
  if (search.stride != 1) return search_columns(search);
  const float* input = search.input;
  if (search.length <= kLongestShortRow) {
    ShortRows rows;
    for (size_t first = 0; first < search.lines; first += ShortRows::kRows) {
      const size_t count = min(ShortRows::kRows, search.lines - first);
      rows.read(input + first * search.length, search.length, count);
      search_columns({rows.columns[0], search.length, ShortRows::kRows, count,
                      search.seeks_greatest, search.takes_last, search.places + first});
    }
    return;
  }
  for (size_t line = 0; line < search.lines; ++line, input += search.length) {
    Leaders leaders(search);
    I32 places = lane_numbers();
    for_each_piece<kLanes>(search.length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
      leaders.meet(load_lanes(input + offset, count), count, places);
      places += int32_t{kLanes};
    });
    search.places[line] = leaders.place_of_best();
  }
}

size_t find_contenders(const float* input, size_t length, float bar, bool seeks_greatest,
                       uint32_t* places) {
  const float sign = seeks_greatest ? 1.0F : -1.0F;
  size_t found = 0;
  for_each_piece<kLanes>(length, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    const I32 passes = ~(load_lanes(input + offset, count) * sign <= bar * sign);
    if (!any(passes)) return;
    for (size_t lane = 0; lane < count; ++lane) {
      places[found] = static_cast<uint32_t>(offset + lane);
      found += static_cast<size_t>(passes[lane] & 1);
    }
  });
  return found;
}

}  // namespace
}  // namespace lowbit::kernels
