// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). It maps a counter
// to random bits and has no state, so any thread can compute any element.
#pragma once

#include <array>
#include <cstdint>

namespace lowbit::ops {

using PhiloxBlock = std::array<uint64_t, 2>;

/// Each pair of the generator's 32-bit words is one number here, with the first word low.
inline PhiloxBlock philox(PhiloxBlock counter, uint64_t key) {
  const auto low = [](uint64_t pair) { return static_cast<uint32_t>(pair); };
  const auto high = [](uint64_t pair) { return static_cast<uint32_t>(pair >> 32); };
  std::array words = {low(counter[0]), high(counter[0]), low(counter[1]), high(counter[1])};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ (low(key) + round * 0x9E3779B9U), low(second),
             high(first) ^ words[3] ^ (high(key) + round * 0xBB67AE85U), low(first)};
  }
  return {words[0] | uint64_t{words[1]} << 32, words[2] | uint64_t{words[3]} << 32};
}

}  // namespace lowbit::ops
