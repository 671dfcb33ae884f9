#include "ops/conv/winograd_filters.h"

#include <array>
#include <vector>

#include "kernels/winograd/winograd.h"

namespace lowbit::ops {
namespace {

using TapFactors = std::array<double, 3>;

// For each point, what evaluates a row of the filter there, over the Lagrange denominator.
std::vector<TapFactors> point_factors(size_t tile) {
  if (tile == 2) return {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  const double near = kernels::kNearPoint;
  const double far = kernels::kFarPoint;
  const auto at = [](double point, double other) {
    const double scale = 1 / (2 * point * point * (point * point - other * other));
    return TapFactors{scale, scale * point, scale * point * point};
  };
  return {{1 / (near * near * far * far), 0, 0},
          at(near, far),
          at(-near, far),
          at(far, near),
          at(-far, near),
          {0, 0, 1}};
}

// Combines three neighbouring lists of `count` values.
template <typename From, typename To>
void combine(const TapFactors& factors, const From* __restrict from, size_t count,
             To* __restrict to) {
  const auto [a, b, c] = factors;
  const auto combine_one = [&](size_t i) {
    to[i] = static_cast<To>(a * from[i] + b * from[count + i] + c * from[2 * count + i]);
  };
  // Pieces of a fixed length, which the compiler vectorises.
  constexpr size_t kPiece = 8;
  size_t done = 0;
  for (; done + kPiece <= count; done += kPiece) {
    for (size_t i = 0; i < kPiece; ++i) combine_one(done + i);
  }
  for (; done < count; ++done) combine_one(done);
}

}  // namespace

Tensor transform_filters(const Tensor& filters, size_t tile) {
  const std::vector<TapFactors> points = point_factors(tile);
  const auto outputs = static_cast<size_t>(filters.shape().front());
  const auto inputs = static_cast<size_t>(filters.shape().back());
  Tensor transformed = Tensor::empty(
      DType::f32, {static_cast<int64_t>(outputs * points.size() * points.size() * inputs)});
  const auto* filter = filters.data<float>();
  auto* to = transformed.data<float>();
  std::vector<double> column(3 * inputs);
  for (size_t output = 0; output < outputs; ++output, filter += 9 * inputs) {
    for (const TapFactors& across : points) {
      for (size_t row = 0; row < 3; ++row) {
        combine(across, filter + row * 3 * inputs, inputs, column.data() + row * inputs);
      }
      for (const TapFactors& down : points) {
        combine(down, column.data(), inputs, to);
        to += inputs;
      }
    }
  }
  return transformed;
}

}  // namespace lowbit::ops
