// The sum of a value for each element of a row, in one order for every vector width. For kernel
// bodies only.
#pragma once

#include "kernels/combiners.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

/// How many terms a lane adds in f32 before its sum moves on to f64.
constexpr size_t kChain = 32;

/// `term(offset, count)` gives `count <= kLanes` terms, and zeros in the other lanes.
template <typename Term>
LOWBIT_INLINE double sum_row(size_t length, const Term& term) {
  constexpr size_t kBlock = kChain * kPacketLanes;
  double total = 0;
  for (size_t begin = 0; begin < length; begin += kBlock) {
    Packet sums{};
    const auto add_packet = [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
      LOWBIT_UNROLL
      for (size_t part = 0; part < kPacketVectors; ++part) {
        const size_t lanes = lanes_in_part(count, part);
        if (lanes > 0) sums.parts[part] += term(begin + offset + part * kLanes, lanes);
      }
    };
    for_each_piece<kPacketLanes>(min(length - begin, kBlock), add_packet);
    total += combine_lanes(sums.parts, Sum{});
  }
  return total;
}

}  // namespace
}  // namespace lowbit::kernels
