#include "calibration/rounding.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "lowbit/error.h"

namespace lowbit::calibration {
namespace {

constexpr int64_t kGroups = 2;
constexpr int64_t kOutputs = 16;

Tensor filled(const Shape& shape, const auto& next) {
  Tensor result = Tensor::empty(DType::f32, shape);
  std::generate_n(result.data<float>(), result.size(), next);
  return result;
}

/// A layer with scales of 1, whose neighbouring inputs are alike and lie around `mean`.
struct Layer {
  Layer(int64_t width, float mean) : columns(width), moments(kGroups, width) {
    std::mt19937 random(2);
    std::normal_distribution<float> normal;
    float last = 0;
    rows = filled({600, kGroups * columns},
                  [&] { return mean + (last = 0.95F * last + 0.3F * normal(random)); });
    weights = filled({kGroups, kOutputs, columns}, [&] { return 20 * normal(random); });
  }

  Tensor round(bool centred, Executor& executor = calling_thread()) const {
    return moments.round(weights, filled({kGroups, kOutputs}, [] { return 1; }), centred, executor);
  }

  /// The mean square of the outputs' error; with `centred`, its variance.
  double error(const Tensor& levels, bool centred) const {
    const auto count = static_cast<double>(rows.shape()[0]);
    double total = 0;
    for (int64_t output = 0; output < kGroups * kOutputs; ++output) {
      const float* exact = weights.data<float>() + output * columns;
      const int8_t* rounded = levels.data<int8_t>() + output * columns;
      double mean = 0;
      for (int64_t row = 0; row < rows.shape()[0]; ++row) {
        const float* x = rows.data<float>() + (row * kGroups + output / kOutputs) * columns;
        double sum = 0;
        for (int64_t i = 0; i < columns; ++i) sum += (double{exact[i]} - rounded[i]) * x[i];
        mean += sum / count;
        total += sum * sum / count;
      }
      if (centred) total -= mean * mean;
    }
    return total;
  }

  int64_t columns;
  InputMoments moments;
  Tensor rows;
  Tensor weights;
};

TEST(InputMoments, RoundsToTheNearestWithoutRows) {
  const Layer layer(5, 0);
  layer.weights.data<float>()[0] = -300;
  const Tensor levels = layer.round(false);
  for (int64_t i = 0; i < levels.size(); ++i) {
    EXPECT_EQ(levels.data<int8_t>()[i],
              std::clamp(std::nearbyint(layer.weights.data<float>()[i]), -127.0F, 127.0F));
  }
}

TEST(InputMoments, HalvesTheErrorOfOutputs) {
  for (const int64_t columns : {9, 70, 601}) {
    for (const bool centred : {false, true}) {
      Layer layer(columns, centred ? 5000 : 1);
      const Tensor nearest = layer.round(centred);
      layer.moments.add(layer.rows.slice(0, 0, 7), calling_thread());
      layer.moments.add(layer.rows.slice(0, 7, 600), calling_thread());
      EXPECT_LT(layer.error(layer.round(centred), centred), layer.error(nearest, centred) / 2)
          << columns << " columns, centred: " << centred;
    }
  }
}

TEST(InputMoments, DoesNotDependOnThreads) {
  Layer alone(70, 1);
  Layer shared(70, 1);
  ThreadPool pool(3);
  alone.moments.add(alone.rows, calling_thread());
  shared.moments.add(shared.rows, pool);
  const Tensor levels = alone.round(true);
  EXPECT_EQ(std::memcmp(levels.raw_data(), shared.round(true, pool).raw_data(), levels.size()), 0);
}

TEST(InputMoments, LeavesOutRowsThatAreNotFinite) {
  InputMoments moments(1, 2);
  float rows[] = {1, 10, -INFINITY, 7, 3, 30};
  moments.add(Tensor::wrap(rows, DType::f32, {3, 2}), calling_thread());
  EXPECT_EQ(moments.means()[0][0].item(), 2);
  EXPECT_EQ(moments.means()[0][1].item(), 20);
}

TEST(InputMoments, RefusesOtherShapes) {
  Layer layer(5, 0);
  EXPECT_THROW(layer.moments.add(layer.weights[0], calling_thread()), Error);
  EXPECT_THROW(layer.moments.round(layer.weights, layer.rows, true, calling_thread()), Error);
  EXPECT_THROW(InputMoments(0, 4), Error);
}

}  // namespace
}  // namespace lowbit::calibration
