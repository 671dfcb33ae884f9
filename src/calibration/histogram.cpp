// The best encoding is found by search. For each candidate scale and zero point, the histogram
// gives an estimate of the squared error from rounding and from clipping. A "step" here is the
// distance between two quantization levels.
#include "calibration/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/float_mode.h"

namespace lowbit::calibration {
namespace {

constexpr int32_t kInfinityBits = 0x7F800000;
constexpr int32_t kMagnitudeBits = 0x7FFFFFFF;
constexpr int kSteps = 255;
/// The scales that are tried: from the one that clips nothing down to a 50th of it.
constexpr int kScales = 200;
constexpr double kScaleRatio = 0.98;
/// How much more a clipping error counts than a rounding error. Rounding errors tend to cancel in
/// later sums, while clipping errors share one sign, hit the strongest features and grow on new
/// data.
constexpr double kClippingWeight = 8;

/// The integral from 0 of the squared distance to the nearest integer.
double rounding_integral(double end) {
  const double whole = std::floor(end + 0.5);
  const double rest = end - whole;
  return whole / 12 + rest * rest * rest / 3;
}

/// The squared error, in steps, of the elements of one sign, for each number of steps that they
/// might be given. A bin is `width` steps wide, and its elements count as evenly spread.
std::array<double, kSteps + 1> errors_by_steps(std::span<const int64_t> counts, double width) {
  // By the step that a bin's centre rounds to; the last entry takes all beyond the range.
  struct Sums {
    double rounding = 0, count = 0, first = 0, second = 0;
  };
  std::array<Sums, kSteps + 2> sums = {};
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    if (counts[bin] == 0) continue;
    const auto count = static_cast<double>(counts[bin]);
    const double start = static_cast<double>(bin) * width;
    const double centre = start + width / 2;
    Sums& into = sums[static_cast<size_t>(std::min(centre + 0.5, kSteps + 1.0))];
    into.rounding += count * (rounding_integral(start + width) - rounding_integral(start)) / width;
    into.count += count;
    into.first += count * centre;
    into.second += count * centre * centre;
  }
  std::array<double, kSteps + 1> errors = {};
  Sums beyond;
  for (size_t steps = kSteps + 1; steps-- > 0;) {
    beyond.count += sums[steps + 1].count;
    beyond.first += sums[steps + 1].first;
    beyond.second += sums[steps + 1].second;
    const auto end = static_cast<double>(steps);
    errors[steps] =
        kClippingWeight * (beyond.second - end * (2 * beyond.first - end * beyond.count));
  }
  double within = 0;
  for (size_t steps = 0; steps <= kSteps; ++steps) {
    within += sums[steps].rounding;
    errors[steps] += within;
  }
  return errors;
}

}  // namespace

void Histogram::add(std::span<const float> elements) {
  const DefaultFloatMode mode;
  // Magnitudes order as their bits do, and the compiler may vectorise a maximum of integers.
  int32_t positive = 0;
  int32_t negative = 0;
  int64_t zeros = 0;
  for (const float element : elements) {
    const auto bits = std::bit_cast<int32_t>(element);
    const int32_t magnitude = bits & kMagnitudeBits;
    const int32_t finite = magnitude < kInfinityBits ? magnitude : 0;
    positive = std::max(positive, finite & ~(bits >> 31));
    negative = std::max(negative, finite & (bits >> 31));
    zeros += magnitude == 0;
  }
  largest_[0] = std::max(largest_[0], std::bit_cast<float>(positive));
  largest_[1] = std::max(largest_[1], std::bit_cast<float>(negative));
  if (const float largest = std::max(largest_[0], largest_[1]); largest > 0) {
    widen(std::ilogb(largest) + 1 - std::countr_zero(kBins));
  }

  const float bins_per_unit = std::ldexp(1.0F, -exponent_);
  const std::array<int64_t*, 2> sides = {counts_[0].data(), counts_[1].data()};
  for (const float element : elements) {
    const float place = std::abs(element) * bins_per_unit;
    if (place < kBins) ++sides[element < 0][static_cast<int>(place)];
  }
  counts_[0][0] -= zeros;
}

void Histogram::widen(int exponent) {
  if (exponent <= exponent_) return;
  const int shift = std::min(exponent - exponent_, std::countr_zero(kBins));
  for (std::vector<int64_t>& counts : counts_) {
    for (size_t bin = 1; bin < kBins; ++bin) {
      const int64_t count = counts[bin];
      counts[bin] = 0;
      counts[bin >> shift] += count;
    }
  }
  exponent_ = exponent;
}

Encoding Histogram::best_encoding(bool symmetric) const {
  const DefaultFloatMode mode;
  const double high = largest_[0];
  const double low = largest_[1];
  const double width = std::ldexp(1.0, exponent_);
  Encoding best = {symmetric ? DType::s8 : DType::u8, 1.0F / kSteps, 0};
  if (std::max(high, low) < std::ldexp(1.0, kLeastExponent + 16)) return best;

  // If all elements have one sign, the whole range goes to it. Quantizing then clamps at zero, and
  // can replace a Relu.
  const int least_below = symmetric ? 128 : (high == 0 ? kSteps : 0);
  const int most_below = symmetric ? 128 : (low == 0 ? 0 : kSteps);
  double scale = symmetric ? std::max(high / 127, low / 128) : (high + low) / kSteps;
  double least_error = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < kScales; ++trial, scale *= kScaleRatio) {
    const auto above = errors_by_steps(counts_[0], width / scale);
    const auto below = errors_by_steps(counts_[1], width / scale);
    for (int steps = least_below; steps <= most_below; ++steps) {
      const double error = (below[steps] + above[kSteps - steps]) * scale * scale;
      if (error >= least_error) continue;
      least_error = error;
      best.scale = static_cast<float>(scale);
      best.zero_point = symmetric ? 0 : steps;
    }
  }
  return best;
}

}  // namespace lowbit::calibration
