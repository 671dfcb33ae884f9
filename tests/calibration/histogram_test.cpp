#include "calibration/histogram.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace lowbit::calibration {
namespace {

Encoding encoding_of(const std::vector<float>& elements, bool symmetric = false) {
  Histogram histogram;
  histogram.add(elements);
  return histogram.best_encoding(symmetric);
}

double squared_error(const std::vector<float>& elements, double scale, double zero_point) {
  double sum = 0;
  for (const double x : elements) {
    const double level = std::clamp(std::nearbyint(x / scale) + zero_point, 0.0, 255.0);
    sum += std::pow(x - (level - zero_point) * scale, 2);
  }
  return sum;
}

std::vector<float> long_tailed(size_t count) {
  std::mt19937 random(1);
  std::exponential_distribution<float> magnitude;
  std::vector<float> elements(count);
  for (size_t i = 0; i < count; ++i) elements[i] = magnitude(random) * (i % 2 == 0 ? 1 : -0.25F);
  return elements;
}

TEST(Histogram, ClipsAnOutlierThatCostsMoreThanItIsWorth) {
  std::vector<float> elements = long_tailed(1'000'000);
  elements[0] = 30;
  const auto [low, high] = std::ranges::minmax(elements);
  const double whole = (high - low) / 255;
  const Encoding best = encoding_of(elements);
  EXPECT_LT(squared_error(elements, best.scale, best.zero_point),
            0.9 * squared_error(elements, whole, std::nearbyint(-low / whole)));
}

TEST(Histogram, DoesNotDependOnOrderOrBatches) {
  std::vector<float> elements = long_tailed(10'000);
  const Encoding at_once = encoding_of(elements);
  std::ranges::sort(elements, {}, [](float x) { return std::abs(x); });
  Histogram widening;
  for (const float& element : elements) widening.add({&element, 1});
  EXPECT_EQ(widening.best_encoding(false), at_once);
}

TEST(Histogram, KeepsPixelsExact) {
  std::vector<float> pixels(256);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i) / 255;
  EXPECT_EQ(encoding_of(pixels), (Encoding{DType::u8, 1.0F / 255, 0}));
}

TEST(Histogram, GivesEveryStepToTheOnlySign) {
  EXPECT_EQ(encoding_of({-255, -100, 0}), (Encoding{DType::u8, 1, 255}));
  EXPECT_EQ(encoding_of({127, 3, -0.0F}, true), (Encoding{DType::s8, 1, 0}));
}

TEST(Histogram, LeavesOutInfinitiesAndNans) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(encoding_of({255, -kInfinity, 7, kInfinity, std::nanf("")}), encoding_of({255, 7}));
}

TEST(Histogram, HasANormalScaleAtEveryMagnitude) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (const std::vector<float>& elements :
       {std::vector<float>{}, {0, 0}, {1e-44F}, {1e-19F}, {-kLargest, kLargest}}) {
    for (const bool symmetric : {false, true}) {
      const float scale = encoding_of(elements, symmetric).scale;
      EXPECT_TRUE(std::isnormal(scale) && scale > 0) << scale;
    }
  }
}

}  // namespace
}  // namespace lowbit::calibration
