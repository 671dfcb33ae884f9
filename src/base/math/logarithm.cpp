// With x = 2^k m and m from 3/4 to 3/2, a table gives a number c near 1 / m, and its logarithm.
// Then log(x) is k ln(2) - log(c) + log(1 + r), where r = m c - 1 is small enough for Taylor's
// series. Each c has so few bits that r is exact.
#include "base/math/logarithm.h"

#include <array>
#include <bit>
#include <cstdint>

#include "base/math/functions.h"

namespace lowbit::math {
namespace {

constexpr int kStepsPerUnit = 256;
constexpr int kFirstStep = 192;
constexpr int kLastStep = 384;

/// The same value with a short high part, so that sums of such parts are exact.
constexpr DoubleDouble shortened(DoubleDouble x) {
  const double high = round_to_multiple(x.high, 0x1p-42);
  return {high, x.high - high + x.low};
}

struct Entry {
  double c;
  DoubleDouble log_of_c;
};

constexpr auto kEntries = [] {
  std::array<Entry, kLastStep - kFirstStep + 1> entries{};
  for (int step = kFirstStep; step <= kLastStep; ++step) {
    const double inverse = static_cast<double>(kStepsPerUnit) / step;
    const double c = round_to_multiple(inverse, inverse > 1 ? 0x1p-7 : 0x1p-8);
    // log(c) = 2 (s + s^3 / 3 + s^5 / 5 + ...)
    const DoubleDouble s = DoubleDouble{c - 1} / DoubleDouble{c + 1};
    const DoubleDouble square = s * s;
    DoubleDouble sum = {0};
    for (int n = 33; n > 0; n -= 2) {
      sum = sum * square + DoubleDouble{2} / DoubleDouble{static_cast<double>(n)};
    }
    entries[step - kFirstStep] = {c, shortened(sum * s)};
  }
  return entries;
}();

/// log(x) as `head - r^2 / 2 + tail`.
struct Terms {
  double head;
  double r;
  double tail;
};

inline Terms terms_of_log(double x) {
  const bool is_subnormal = x < 0x1p-1022;
  const auto bits = std::bit_cast<int64_t>(is_subnormal ? x * 0x1p52 : x);
  const int64_t shift = (bits - std::bit_cast<int64_t>(0.75)) >> 52;
  const auto m = std::bit_cast<double>(bits - (shift << 52));
  const auto k = static_cast<double>(is_subnormal ? shift - 52 : shift);

  const auto step = static_cast<int>(round_to_multiple(m * kStepsPerUnit, 1));
  const auto& [c, log_of_c] = kEntries[step - kFirstStep];
  const double short_m = round_to_multiple(m, 0x1p-30);
  const double r = (short_m * c - 1) + (m - short_m) * c;

  constexpr DoubleDouble kShortLn2 = shortened(kLn2);
  const DoubleDouble head = exact_sum(k * kShortLn2.high - log_of_c.high, r);
  const double series =
      polynomial(r, {1.0 / 9, -1.0 / 8, 1.0 / 7, -1.0 / 6, 1.0 / 5, -1.0 / 4, 1.0 / 3});
  return {head.high, r, head.low + (k * kShortLn2.low - log_of_c.low) + r * r * r * series};
}

}  // namespace

DoubleDouble precise_log(double x) {
  const auto [head, r, tail] = terms_of_log(x);
  const DoubleDouble square = exact_product(r, r);
  const DoubleDouble sum = ordered_sum(head, -square.high / 2);
  return ordered_sum(sum.high, sum.low + (tail - square.low / 2));
}

double log(double x) {
  if (x > 0 && x < kInfinity) {
    const auto [head, r, tail] = terms_of_log(x);
    return head + (tail - r * r / 2);
  }
  if (x == 0) return -kInfinity;
  return x < 0 ? kNan : x;
}

double log1p(double x) {
  if (std::abs(x) < 0x1p-20) return x - x * x * (0.5 - x / 3);
  if (x <= -1 || !std::isfinite(x)) return log(1 + x);
  const DoubleDouble sum = exact_sum(1, x);
  const auto [head, r, tail] = terms_of_log(sum.high);
  return head + (tail + sum.low / sum.high - r * r / 2);
}

}  // namespace lowbit::math
