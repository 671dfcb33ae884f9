#include "ops/signal/filters.h"

#include <cmath>

#include "base/error.h"
#include "base/math/functions.h"
#include "ops/elementwise/cast.h"
#include "ops/signal/fft.h"

namespace lowbit::ops {

Tensor cosine_window(const CosineWindow& window, int64_t size) {
  require(size >= 0, "the size is ", size);
  Tensor result = filled(DType::f64, {size}, 1);
  const auto period = static_cast<uint64_t>(window.is_periodic ? size : size - 1);
  if (period == 0) return result;
  const auto [constant, first, second] = window.terms;
  auto* samples = result.data<double>();
  for (uint64_t i = 0; i < static_cast<uint64_t>(size); ++i) {
    samples[i] = constant - first * root_of_unity(i % period, period).re +
                 second * root_of_unity(2 * i % period, period).re;
  }
  return result;
}

Tensor mel_filters(const MelSpec& spec) {
  require(spec.bands >= 0 && spec.dft_length > 0 && spec.sample_rate > 0, "cannot make ",
          spec.bands, " bands for a transform of length ", spec.dft_length, " at a rate of ",
          spec.sample_rate);
  const int64_t bins = spec.dft_length / 2 + 1;
  const auto bin_of = [&](double hertz) {
    const double bin = std::floor((static_cast<double>(spec.dft_length) + 1) * hertz /
                                  static_cast<double>(spec.sample_rate));
    require(bin >= 0 && bin < static_cast<double>(bins), "the edge at ", hertz,
            " Hz lies outside the spectrum");
    return static_cast<int64_t>(bin);
  };
  require(spec.lowest_hertz <= spec.highest_hertz, "the lower edge is at ", spec.lowest_hertz,
          " Hz, and the upper at ", spec.highest_hertz);
  Tensor result = filled(DType::f64, {bins, spec.bands}, 0);
  // Mels are proportional to this logarithm.
  constexpr double kKnee = 700;
  const double lowest = math::log1p(spec.lowest_hertz / kKnee);
  const double step =
      (math::log1p(spec.highest_hertz / kKnee) - lowest) / static_cast<double>(spec.bands + 2);
  const auto corner = [&](int64_t index) {
    return bin_of(kKnee * math::expm1(lowest + step * static_cast<double>(index)));
  };
  auto* weights = result.data<double>();
  for (int64_t band = 0; band < spec.bands; ++band) {
    const int64_t peak = corner(band + 1);
    weights[peak * spec.bands + band] = 1;
    for (const int64_t foot : {corner(band), corner(band + 2)}) {
      for (int64_t bin = foot; bin != peak; bin += foot < peak ? 1 : -1) {
        weights[bin * spec.bands + band] =
            static_cast<double>(std::abs(bin - foot)) / static_cast<double>(std::abs(peak - foot));
      }
    }
  }
  return result;
}

}  // namespace lowbit::ops
