// A packet is sixteen floats, held in as many vectors as that takes. Float addition depends on its
// order, so sums along memory go through these sixteen lanes on every back end, whatever its vector
// width. The `combine_` functions then merge the lanes in one fixed tree.
#pragma once

#include "simd/vector.h"

namespace lowbit::simd {
namespace {

constexpr size_t kPacketLanes = 16;
constexpr size_t kPacketVectors = kPacketLanes / kLanes;

struct Packet {
  F32 parts[kPacketVectors];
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
LOWBIT_INLINE F32 combine_pair(F32 a, F32 b, const Combine& combine) {
  if constexpr (sizeof...(Lane) < kLanes) {
    return combine_pair<Distance, Lane..., sizeof...(Lane)>(a, b, combine);
  } else {
    return combine(__builtin_shufflevector(
                       a, b, ((Lane & Distance) != 0 ? kLanes + Lane - Distance : Lane)...),
                   __builtin_shufflevector(
                       a, b, ((Lane & Distance) != 0 ? kLanes + Lane : Lane + Distance)...));
  }
}

/// Combines lanes `Distance` apart, then half as far, and so on down to neighbours.
template <size_t Distance, typename Combine>
LOWBIT_INLINE F32 combine_within(F32 value, const Combine& combine) {
  if constexpr (Distance == 0) {
    return value;
  } else {
    return combine_within<Distance / 2>(combine_pair<Distance>(value, value, combine), combine);
  }
}

template <size_t Count, typename Combine>
LOWBIT_INLINE F32 combine_to_vector(const F32 (&parts)[Count], const Combine& combine) {
  if constexpr (Count == 1) {
    return parts[0];
  } else {
    F32 halved[Count / 2];
    LOWBIT_UNROLL
    for (size_t i = 0; i < Count / 2; ++i) halved[i] = combine(parts[i], parts[i + Count / 2]);
    return combine_to_vector(halved, combine);
  }
}

/// Combines all lanes of some vectors: each with the one half-way along, until one is left.
template <size_t Count, typename Combine>
LOWBIT_INLINE float combine_lanes(const F32 (&parts)[Count], const Combine& combine) {
  return combine_within<kLanes / 2>(combine_to_vector(parts, combine), combine)[0];
}

/// `combine_lanes` of four packets, with fewer shuffles. The result for packet `i` is in lane
/// `i * kLanes / 4`.
template <typename Combine>
LOWBIT_INLINE F32 combine_four(const Packet (&packets)[4], const Combine& combine) {
  const F32 even = combine_pair<kLanes / 2>(combine_to_vector(packets[0].parts, combine),
                                            combine_to_vector(packets[2].parts, combine), combine);
  const F32 odd = combine_pair<kLanes / 2>(combine_to_vector(packets[1].parts, combine),
                                           combine_to_vector(packets[3].parts, combine), combine);
  return combine_within<kLanes / 8>(combine_pair<kLanes / 4>(even, odd, combine), combine);
}

}  // namespace
}  // namespace lowbit::simd
