#include "ops/conv/winograd_guard.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/matmul/filters.h"
#include "ops/packing_memo.h"

namespace lowbit::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A tile's ratio of peak to floor is the weights' spread of gains times the pixels' contrast.
constexpr float kMostContrast = 32;
constexpr float kMostRatio = 1024;
constexpr float kMostSpread = 256;

// Beyond these, a transformed value may lose digits as a subnormal number, or overflow.
constexpr float kLeastValue = 0x1p-120F;
constexpr float kMostWeight = 0x1p100F;
// Strong gains run from 1 to this, so that only zeros have a peak of zero.
constexpr float kMostGain = 0x1p48F;

struct Gains {
  float strong;
  float weak;
};

// The largest of nine taps, and the least of the largest in each 2x2 corner: padding may leave a
// window no more than one corner.
Gains gains_of(const float* taps, size_t stride) {
  const auto row = [&](size_t y) {
    const auto tap = [&](size_t x) { return std::abs(taps[(3 * y + x) * stride]); };
    return std::array{std::max(tap(0), tap(1)), std::max(tap(1), tap(2))};
  };
  const auto top = row(0);
  const auto middle = row(1);
  const auto bottom = row(2);
  const float a = std::max(top[0], middle[0]);
  const float b = std::max(top[1], middle[1]);
  const float c = std::max(bottom[0], middle[0]);
  const float d = std::max(bottom[1], middle[1]);
  return {std::max(std::max(a, b), std::max(c, d)), std::min(std::min(a, b), std::min(c, d))};
}

}  // namespace

WinogradGuard::WinogradGuard(size_t channels) : strong_(channels), weak_(channels, 1) {}

std::optional<WinogradGuard> WinogradGuard::for_filters(const Tensor& filters) {
  const std::vector<float> numbers =
      memoized({filters}, "Winograd guard", [&] { return measure(filters); });
  if (numbers.empty()) return {};
  WinogradGuard guard(0);
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  guard.strong_.assign(numbers.begin(), middle);
  guard.weak_.assign(middle, numbers.end() - 1);
  guard.most_ratio_ = numbers.back();
  return guard;
}

std::vector<float> WinogradGuard::measure(const Tensor& filters) {
  constexpr size_t kFiltersAtOnce = 16;
  WinogradGuard guard(static_cast<size_t>(filters.shape().back()));
  const auto outputs = static_cast<size_t>(filters.shape().front());
  for (size_t first = 0; first < outputs; first += kFiltersAtOnce) {
    const size_t count = std::min(kFiltersAtOnce, outputs - first);
    if (!guard.add_filters(widened_filters(plain_filters(filters, first, count)))) return {};
  }
  const float spread = guard.usual_spread();
  if (spread > kMostSpread) return {};
  guard.scale_gains();
  std::vector<float> numbers = std::move(guard.strong_);
  numbers.insert(numbers.end(), guard.weak_.begin(), guard.weak_.end());
  numbers.push_back(std::min(kMostContrast * spread, kMostRatio));
  return numbers;
}

// A filter's gains are shares of its total, since its own scale does not matter. A weight that is
// NaN may go unseen, but then all of its filter's results are computed again.
bool WinogradGuard::add_filters(const Tensor& filters) {
  const size_t channels = strong_.size();
  std::vector<Gains> gains(channels);
  const auto* filter = filters.data<float>();
  for (int64_t output = 0; output < filters.shape().front(); ++output, filter += 9 * channels) {
    float total = 0;
    for (size_t c = 0; c < channels; ++c) {
      gains[c] = gains_of(filter + c, channels);
      if (gains[c].strong > 0) gains[c].strong = std::max(gains[c].strong, kLeastValue);
      total += gains[c].strong;
    }
    if (!(total < kMostWeight)) return false;
    if (total == 0) continue;
    const float share = 1 / total;
    for (size_t c = 0; c < channels; ++c) {
      // A share that underflows must not pass for a channel that no filter reads.
      const float least = gains[c].strong > 0 ? kLeastValue : 0;
      strong_[c] = std::max(strong_[c], std::max(gains[c].strong * share, least));
      weak_[c] = std::min(weak_[c], gains[c].weak * share);
    }
  }
  return true;
}

// The median over the channels that some filter reads.
float WinogradGuard::usual_spread() const {
  std::vector<float> spreads;
  for (size_t c = 0; c < strong_.size(); ++c) {
    if (strong_[c] > 0) spreads.push_back(weak_[c] > 0 ? strong_[c] / weak_[c] : kInfinity);
  }
  if (spreads.empty()) return 1;
  const auto middle = spreads.begin() + std::ssize(spreads) / 2;
  std::nth_element(spreads.begin(), middle, spreads.end());
  return *middle;
}

void WinogradGuard::scale_gains() {
  const float largest = *std::max_element(strong_.begin(), strong_.end());
  const float factor = largest > 0 ? kMostGain / largest : 1;
  for (float& gain : strong_) gain = std::max(gain * factor, 1.0F);
  for (float& gain : weak_) gain *= factor;
}

bool WinogradGuard::passes(kernels::Levels tile) const {
  return tile.peak == 0 || (tile.peak < kInfinity && tile.floor >= kLeastValue * kMostGain &&
                            tile.peak <= most_ratio_ * tile.floor);
}

}  // namespace lowbit::ops
