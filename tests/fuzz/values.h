// Numbers at which code tends to break, and a source of choices.
#pragma once

#include <cstdint>
#include <iterator>
#include <limits>
#include <random>

namespace lowbit::fuzz {

inline constexpr int64_t kOddIntegers[] = {
    0,         -1,        -2,        -100,      256,       65537,     1 << 27,   INT32_MAX,
    INT32_MIN, 1LL << 31, 1LL << 32, 1LL << 40, 1LL << 62, INT64_MAX, INT64_MIN, INT64_MIN + 1};

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kOddFloats[] = {0.0F,   -0.0F, 1.0F,      -1.0F,     0.5F,  1e-30F,
                                       1e-45F, 1e7F,  3e9F,      1e19F,     3e38F, -3e38F,
                                       127.5F, kNan,  kInfinity, -kInfinity};

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  /// The list must not be empty.
  template <typename List>
  auto pick(const List& list) {
    return list[below(std::size(list))];
  }

  /// Mostly a small one, or a neighbour of `old`.
  int64_t integer(int64_t old) {
    if (one_in(3)) return pick(kOddIntegers);
    if (one_in(2)) return static_cast<int64_t>(below(one_in(4) ? 70 : 9)) - 3;
    return static_cast<int64_t>(static_cast<uint64_t>(old) + below(5) - 2);
  }

  float real() { return one_in(2) ? pick(kOddFloats) : static_cast<float>(below(2001)) / 250 - 4; }

 private:
  std::mt19937 random_;
};

}  // namespace lowbit::fuzz
