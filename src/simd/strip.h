// Sixteen floats, in as many vectors as that takes. Sums along memory go through these lanes on
// every back end, so that their order does not depend on the vector width.
#pragma once

#include "simd/vector.h"

namespace lowbit::simd {
namespace {

constexpr size_t kStripLanes = 16;
constexpr size_t kStripVectors = kStripLanes / kLanes;

struct Strip {
  F32 parts[kStripVectors];
};

/// A sum in f64 for each lane of a vector of floats.
struct DoubleSums {
  F64 low{};
  F64 high{};

  LOWBIT_INLINE void add(F32 value) {
    low += low_doubles(value);
    high += high_doubles(value);
  }
  /// `function` of each sum, rounded to f32.
  template <typename Function>
  LOWBIT_INLINE F32 round(const Function& function) const {
    return from_doubles(function(low), function(high));
  }
};

/// How many of the first `count` elements lie in vector number `part`.
LOWBIT_INLINE size_t lanes_in_part(size_t count, size_t part) {
  return count > part * kLanes ? min(count - part * kLanes, kLanes) : 0;
}

LOWBIT_INLINE I32 lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<I32>(kNumbers);
}

/// All ones in the first `count` lanes.
LOWBIT_INLINE I32 first_lanes(size_t count) { return lane_numbers() < static_cast<int32_t>(count); }

/// Halves the lanes of two vectors at once. Where `lane & Distance` is zero the result is
/// `combine(a[lane], a[lane + Distance])`; the lane `Distance` after it has the same of `b`.
template <size_t Distance, size_t... Lane, typename Combine>
LOWBIT_INLINE F32 fold_pair(F32 a, F32 b, const Combine& combine) {
  if constexpr (sizeof...(Lane) < kLanes) {
    return fold_pair<Distance, Lane..., sizeof...(Lane)>(a, b, combine);
  } else {
    return combine(__builtin_shufflevector(
                       a, b, ((Lane & Distance) != 0 ? kLanes + Lane - Distance : Lane)...),
                   __builtin_shufflevector(
                       a, b, ((Lane & Distance) != 0 ? kLanes + Lane : Lane + Distance)...));
  }
}

/// Combines lanes `Distance` apart, then half as far, and so on down to neighbours.
template <size_t Distance, typename Combine>
LOWBIT_INLINE F32 fold_within(F32 value, const Combine& combine) {
  if constexpr (Distance == 0) {
    return value;
  } else {
    return fold_within<Distance / 2>(fold_pair<Distance>(value, value, combine), combine);
  }
}

template <size_t Count, typename Combine>
LOWBIT_INLINE F32 fold_to_vector(const F32 (&parts)[Count], const Combine& combine) {
  if constexpr (Count == 1) {
    return parts[0];
  } else {
    F32 halved[Count / 2];
    LOWBIT_UNROLL
    for (size_t i = 0; i < Count / 2; ++i) halved[i] = combine(parts[i], parts[i + Count / 2]);
    return fold_to_vector(halved, combine);
  }
}

/// Combines all lanes of some vectors: each with the one half-way along, until one is left.
template <size_t Count, typename Combine>
LOWBIT_INLINE float fold(const F32 (&parts)[Count], const Combine& combine) {
  return fold_within<kLanes / 2>(fold_to_vector(parts, combine), combine)[0];
}

/// `fold` of four strips, with fewer shuffles. That of strip `i` is in lane `i * kLanes / 4`.
template <typename Combine>
LOWBIT_INLINE F32 fold_four(const Strip (&strips)[4], const Combine& combine) {
  const F32 even = fold_pair<kLanes / 2>(fold_to_vector(strips[0].parts, combine),
                                         fold_to_vector(strips[2].parts, combine), combine);
  const F32 odd = fold_pair<kLanes / 2>(fold_to_vector(strips[1].parts, combine),
                                        fold_to_vector(strips[3].parts, combine), combine);
  return fold_within<kLanes / 8>(fold_pair<kLanes / 4>(even, odd, combine), combine);
}

}  // namespace
}  // namespace lowbit::simd
