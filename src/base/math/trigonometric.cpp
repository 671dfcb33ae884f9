// An angle is reduced to whole quarter turns and a rest of at most pi / 4, for which Taylor's
// series give the sine and the cosine. The rest can be as small as 2^-61, so the reduction has to
// be right to some 120 bits after the point, however large the angle is.
#include <bit>
#include <cstdint>

#include "base/math/double_double.h"
#include "base/math/functions.h"

namespace lowbit::math {
namespace {

struct Angle {
  uint64_t quarter_turns;  ///< Right modulo 4.
  DoubleDouble rest;
};

/// 2 / pi in base 2^64, starting with its whole part. From mpmath, at 1400 bits.
constexpr uint64_t kTwoOverPi[] = {
    0x0000000000000000, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041,
    0xFE5163ABDEBBC561, 0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E,
    0xE88235F52EBB4484, 0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B,
    0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D,
    0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB};

/// The 64 bits of `kTwoOverPi` that follow its first `skipped`.
uint64_t bits_of_two_over_pi(int skipped) {
  const __uint128_t words =
      __uint128_t{kTwoOverPi[skipped / 64]} << 64 | kTwoOverPi[skipped / 64 + 1];
  return static_cast<uint64_t>(words >> (64 - skipped % 64));
}

/// Multiplies x by 192 bits of 2 / pi in integers, as Payne and Hanek proposed. The bits before
/// those would only add whole turns, and the bits after them are too small to matter.
Angle reduce_huge(double x) {
  const auto bits = std::bit_cast<uint64_t>(x);
  const __uint128_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  const int exponent = static_cast<int>(bits >> 52) - 1075;
  const int skipped = exponent + 62;
  const __uint128_t low = mantissa * bits_of_two_over_pi(skipped + 128);
  const __uint128_t middle = mantissa * bits_of_two_over_pi(skipped + 64);
  // In quarter turns, with 2 bits before the point and 126 after it.
  const __uint128_t turns = (mantissa * bits_of_two_over_pi(skipped) << 64) + middle + (low >> 64);

  // Read with a sign, the fraction is the distance from the nearest whole number.
  const auto fraction = static_cast<__int128_t>(turns << 2);
  const auto piece = [](__int128_t value) {
    return static_cast<double>(static_cast<int64_t>(value));
  };
  constexpr int64_t kMask = (int64_t{1} << 43) - 1;
  const DoubleDouble rest =
      exact_sum(piece(fraction >> 86) * 0x1p-42, piece(fraction >> 43 & kMask) * 0x1p-85) +
      DoubleDouble{piece(fraction & kMask) * 0x1p-128};
  return {static_cast<uint64_t>(turns >> 126) + (fraction < 0 ? 1 : 0), rest * kHalfPi};
}

/// For a finite x that is not negative.
inline Angle reduce(double x) {
  if (x < kHalfPi.high / 2) return {0, {x}};
  if (x >= 0x1p23) return reduce_huge(x);
  // pi / 2 in pieces. The first three have 30 bits, so their products with `n` are exact.
  constexpr double kPieces[] = {0x1.921fb54p0, 0x1.10b46118p-30, 0x1.313198ap-61,
                                0x1.701b839a25205p-92};
  const double n = round_to_multiple(x * (1 / kHalfPi.high), 1);
  const DoubleDouble coarse = exact_sum(x - n * kPieces[0], -n * kPieces[1]);
  const DoubleDouble fine = exact_sum(coarse.high, -n * kPieces[2]);
  return {static_cast<uint32_t>(n), ordered_sum(fine.high, coarse.low + fine.low - n * kPieces[3])};
}

constexpr double over_factorial(int n) {
  double factorial = 1;
  for (int i = 2; i <= n; ++i) factorial *= i;
  return 1 / factorial;
}

inline DoubleDouble sine_of_rest(DoubleDouble r) {
  constexpr double kSeries[] = {over_factorial(17),  -over_factorial(15), over_factorial(13),
                                -over_factorial(11), over_factorial(9),   -over_factorial(7),
                                over_factorial(5)};
  const double square = r.high * r.high;
  const double cube = square * r.high;
  const DoubleDouble head = ordered_sum(r.high, -cube / 6);
  return ordered_sum(
      head.high, head.low + r.low * (1 - square / 2) + cube * square * polynomial(square, kSeries));
}

inline DoubleDouble cosine_of_rest(DoubleDouble r) {
  constexpr double kSeries[] = {over_factorial(16),  -over_factorial(14), over_factorial(12),
                                -over_factorial(10), over_factorial(8),   -over_factorial(6),
                                over_factorial(4)};
  const auto [square, square_low] = exact_product(r.high, r.high);
  const DoubleDouble head = ordered_sum(1, -square / 2);
  return ordered_sum(head.high, head.low - (square_low / 2 + r.high * r.low) +
                                    square * square * polynomial(square, kSeries));
}

inline double sine_of(uint64_t quarter_turns, DoubleDouble rest) {
  const double value = (quarter_turns % 2 == 0 ? sine_of_rest(rest) : cosine_of_rest(rest)).high;
  return quarter_turns % 4 < 2 ? value : -value;
}

}  // namespace

double sin(double x) {
  if (!std::isfinite(x)) return kNan;
  const auto [quarter_turns, rest] = reduce(std::abs(x));
  return sine_of(quarter_turns + (std::signbit(x) ? 2 : 0), rest);
}

double cos(double x) {
  if (!std::isfinite(x)) return kNan;
  const auto [quarter_turns, rest] = reduce(std::abs(x));
  return sine_of(quarter_turns + 1, rest);
}

double tan(double x) {
  if (!std::isfinite(x)) return kNan;
  if (std::abs(x) < kNegligibleCube) return x;
  const auto [quarter_turns, rest] = reduce(std::abs(x));
  const DoubleDouble sine = sine_of_rest(rest);
  const DoubleDouble cosine = cosine_of_rest(rest);
  const double value = (quarter_turns % 2 == 0 ? sine / cosine : -cosine / sine).high;
  return x < 0 ? -value : value;
}

}  // namespace lowbit::math
