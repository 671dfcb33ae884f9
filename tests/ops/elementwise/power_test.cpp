#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "ops/elementwise/binary.h"
#include "support/reference.h"

namespace lowbit::test {
namespace {

constexpr double kMostError = 0.501;

PrepareFunction prepare_power(DType type) {
  return [=](const kernels::Table& table) {
    return ops::prepare_binary({ops::BinaryFunction::power, type}, table);
  };
}

Tensor floats(const Shape& shape, const std::vector<double>& values) {
  return tensor_of(DType::f32, shape, values);
}

Tensor raise(const Tensor& x, const Tensor& y) {
  return run_everywhere(prepare_power(x.dtype()), {x, y}, x.dtype());
}

void expect_power(float x, float y, float actual) {
  const double exact = std::pow(double{x}, double{y});
  ASSERT_LE(ulp_error(actual, exact), kMostError) << x << " to the " << y;
  ASSERT_TRUE(std::isnan(exact) || std::signbit(actual) == std::signbit(exact))
      << x << " to the " << y;
}

void expect_stated_error(Random& random, int64_t count) {
  std::vector<double> bases;
  std::vector<double> exponents;
  for (int64_t i = 0; i < count; ++i) {
    const float x = i % 2 == 0 ? std::bit_cast<float>(static_cast<uint32_t>(random()))
                               : random_float(random, 0.5, 2);
    bases.push_back(x);
    // These spread the results over the whole range.
    const double y = random_float(random, -155, 130) / std::log2(std::abs(x));
    exponents.push_back(x < 0 ? std::rint(y) : y);
  }
  const Tensor x = floats({count}, bases);
  const Tensor y = floats({count}, exponents);
  const Tensor output = raise(x, y);
  for (int64_t i = 0; i < count && !testing::Test::HasFailure(); ++i) {
    expect_power(x.data<float>()[i], y.data<float>()[i], output.data<float>()[i]);
  }
}

TEST(Power, StaysWithinItsStatedError) {
  Random random(1);
  expect_stated_error(random, 20011);
}

// Slow, so only `make check-all` runs it.
TEST(Power, DISABLED_StaysWithinItsStatedErrorOnManyFloats) {
  Random random(2);
  for (int i = 0; i < 10; ++i) expect_stated_error(random, 1000000);
}

TEST(Power, TreatsSpecialValuesAsCDoes) {
  std::vector<double> values = {NAN};
  for (const double value : {0.0,          0x1p-149,   1e-40,  0.25,   0.5,  1 - 0x1p-24, 1.0,
                             1 + 0x1p-23,  2.0,        2.5,    3.0,    5.0,  128.0,       149.0,
                             0x1p23 - 0.5, 0x1p24 - 1, 0x1p24, 0x1p31, 3e38, HUGE_VAL}) {
    values.insert(values.end(), {value, -value});
  }
  const auto count = static_cast<int64_t>(values.size());
  const Tensor x = floats({count, 1}, values);
  const Tensor output = raise(x, floats({count}, values));
  for (int64_t i = 0; i < count * count; ++i) {
    expect_power(x.data<float>()[i / count], x.data<float>()[i % count], output.data<float>()[i]);
  }
}

TEST(Power, GivesTheSameBitsForOneExponentAndForMany) {
  // Many squares and cubes of these lie halfway between two floats.
  std::vector<double> bases;
  for (int i = -5000; i < 5000; ++i) bases.push_back(i);
  const DType type = DType::f32;
  const Tensor x = tensor_of(type, {10000}, bases);
  for (const double y : {2.0, 3.0, 0.5, -1.0, 1.75}) {
    expect_values(raise(x, tensor_of(type, {10000}, std::vector<double>(10000, y))),
                  values_of(raise(x, tensor_of(type, {}, {y}))));
  }
}

TEST(Power, IsExactWhereAFloatHoldsTheResult) {
  const Tensor y = floats({6}, {0, 1, 4, 5, 7, 10});
  const Tensor output = raise(floats({}, {-10}), y);
  expect_values(output, {1, -10, 1e4, -1e5, -1e7, 1e10});
  expect_in_place(prepare_power(DType::f32), {floats({}, {-10}), y}, 1, output);
}

}  // namespace
}  // namespace lowbit::test
