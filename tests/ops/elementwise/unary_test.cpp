#include "ops/elementwise/unary.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/elementwise/cast.h"
#include "support/reference.h"

namespace lowbit::test {
namespace {

using enum ops::UnaryFunction;

constexpr double kExact = 0.500001;

struct Case {
  ops::UnaryFormula formula;
  double (*exact)(double);
  double most_error;
  /// Below this input the result is near the least normal float, and may be 0.
  float least_input = -INFINITY;
  /// The error is a share of the input, not in ULP.
  bool is_share = false;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double soft(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }
double ramp(double x) { return std::clamp(static_cast<float>(x) * 0.25F + 0.5F, 0.0F, 1.0F); }
double tanh_gelu(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

const Case kCases[] = {
    {{abs}, [](double x) { return std::abs(x); }, 0},
    {{negate}, [](double x) { return -x; }, 0},
    {{round}, [](double x) { return std::nearbyint(x); }, 0},
    {{floor}, [](double x) { return std::floor(x); }, 0},
    {{ceil}, [](double x) { return std::ceil(x); }, 0},
    {{reciprocal}, [](double x) { return 1 / x; }, kExact},
    {{square}, [](double x) { return std::pow(x, 2); }, kExact},
    {{cube}, [](double x) { return std::pow(x, 3); }, kExact},
    {{sqrt}, [](double x) { return std::sqrt(x); }, kExact},
    {{half_power}, [](double x) { return std::pow(x, 0.5); }, kExact},
    {{leaky_relu, 0.125F}, [](double x) { return x < 0 ? x / 8 : x; }, kExact},
    {{hard_sigmoid, 0.25F, 0.5F}, ramp, 0},
    {{hard_swish, 0.25F, 0.5F}, [](double x) { return x * ramp(x); }, kExact},
    {{exp}, [](double x) { return std::exp(x); }, 0.91},
    {{expm1}, [](double x) { return std::expm1(x); }, 2},
    {{log}, [](double x) { return std::log(x); }, 1},
    {{log1p}, [](double x) { return std::log1p(x); }, 2},
    {{erf}, [](double x) { return std::erf(x); }, 3},
    {{sin}, [](double x) { return std::sin(x); }, 1.6},
    {{cos}, [](double x) { return std::cos(x); }, 1.6},
    {{tan}, [](double x) { return std::tan(x); }, 3.5},
    {{asin}, [](double x) { return std::asin(x); }, 3},
    {{acos}, [](double x) { return std::acos(x); }, 3},
    {{atan}, [](double x) { return std::atan(x); }, 3},
    {{sinh}, [](double x) { return std::sinh(x); }, 3},
    {{cosh}, [](double x) { return std::cosh(x); }, 3},
    {{asinh}, [](double x) { return std::asinh(x); }, 3},
    {{acosh}, [](double x) { return std::acosh(x); }, 3},
    {{atanh}, [](double x) { return std::atanh(x); }, 3},
    {{tanh}, [](double x) { return std::tanh(x); }, 3},
    {{sigmoid}, logistic, 3, -87},
    {{elu, 1.75F, 1.125F}, [](double x) { return 1.125 * (x < 0 ? 1.75 * std::expm1(x) : x); }, 3},
    {{celu, 1.75F}, [](double x) { return x < 0 ? 1.75 * std::expm1(x / 1.75) : x; }, 3},
    {{softplus}, soft, 4, -87},
    {{swish}, [](double x) { return x * logistic(x); }, 4, -87},
    {{mish}, [](double x) { return x * std::tanh(soft(x)); }, 5, -87},
    {{gelu},
     [](double x) { return x * (1 + std::erf(x / std::sqrt(2.0))) / 2; },
     2e-7,
     -INFINITY,
     true},
    {{gelu_tanh}, tanh_gelu, 2e-7, -INFINITY, true}};

double error_of(const Case& tested, float input, float output) {
  const double exact = tested.exact(input);
  const double miss = std::abs(output - exact);
  if (input < tested.least_input && std::isfinite(input)) return miss < 2e-36 ? 0 : INFINITY;
  if (!tested.is_share || !std::isfinite(miss)) return ulp_error(output, exact);
  return miss <= 0x1p-149 ? 0 : miss / std::abs(input);
}

bool is_trigonometric(const Case& tested) {
  const ops::UnaryFunction function = tested.formula.function;
  return function == sin || function == cos || function == tan;
}

/// Over every `step`-th float, from the bits `first` to the bits `last`.
void expect_stated_error(const Case& tested, uint64_t step, uint32_t first = 0,
                         uint32_t last = UINT32_MAX) {
  std::array<float, 1024> inputs{};
  std::array<float, 1024> outputs{};
  const ops::ElementMap map = ops::unary_map(tested.formula, DType::f32);
  double worst = 0;
  for (uint64_t bits = first; bits <= last;) {
    for (float& input : inputs) input = std::bit_cast<float>(static_cast<uint32_t>(bits += step));
    map.run(inputs.data(), outputs.data(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      worst = std::max(worst, error_of(tested, inputs[i], outputs[i]));
    }
  }
  EXPECT_LE(worst, tested.most_error) << map.kernel;
  testing::Test::RecordProperty(map.kernel.substr(0, map.kernel.find('/')),
                                testing::PrintToString(worst));
}

PrepareFunction unary(ops::UnaryFormula formula, DType type) {
  return [=](const kernels::Table& table) {
    return ops::prepare_map(ops::unary_map(formula, type, table));
  };
}

TEST(Unary, StaysWithinItsStatedErrors) {
  for (const Case& tested : kCases) expect_stated_error(tested, 40009);
}

// Slow, so only `make check-all` runs it.
TEST(Unary, DISABLED_StaysWithinItsStatedErrorsOnManyFloats) {
  for (const Case& tested : kCases) expect_stated_error(tested, 127);
}

// Smaller angles leave the polynomials nothing to add, and larger ones go through f64.
TEST(Unary, DISABLED_StaysWithinItsStatedErrorsOnEveryAngle) {
  for (const Case& tested : kCases) {
    if (!is_trigonometric(tested)) continue;
    expect_stated_error(tested, 1, std::bit_cast<uint32_t>(0x1p-15F),
                        std::bit_cast<uint32_t>(0x1p22F));
  }
}

TEST(Unary, IsTheSameEverywhereAndRightAtTheLimits) {
  Random random(1);
  std::vector<double> values = {0,        -0.0,   INFINITY, -INFINITY, NAN,    1,           -1,
                                0x1p-149, -1e-40, 3e38,     -3e38,     0.5,    -0.5,        2.5,
                                89.25,    89.5,   88.75,    -88.75,    -104.5, 0x1p23 - 0.5};
  while (values.size() < 1003) values.push_back(random_float(random, -12, 12));
  const Tensor input = tensor_of(DType::f32, {1003}, values);
  for (const Case& tested : kCases) {
    const Tensor output = run_everywhere(unary(tested.formula, DType::f32), {input}, DType::f32);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_LE(error_of(tested, input.data<float>()[i], output.data<float>()[i]),
                tested.most_error)
          << "function " << static_cast<int>(tested.formula.function) << " of " << values[i];
    }
  }
}

// Rotary embeddings have angles of a million and more.
TEST(Unary, ReducesLargeAnglesWhateverTheirNeighbours) {
  Random random(5);
  std::vector<double> values = {0x1p22, 0x1p22 + 0.5};
  while (values.size() < 4001) {
    const double angle = std::exp2(random_float(random, 0, 30));
    // Next to a multiple of pi / 2, the reduction cancels most bits.
    values.insert(values.end(), {angle, -angle, std::rint(angle) * std::numbers::pi / 2});
  }
  const Tensor input = tensor_of(DType::f32, {4001}, values);
  for (const Case& tested : kCases) {
    if (!is_trigonometric(tested)) continue;
    const Tensor output = run_everywhere(unary(tested.formula, DType::f32), {input}, DType::f32);
    const ops::ElementMap map = ops::unary_map(tested.formula, DType::f32);
    for (size_t i = 0; i < values.size(); ++i) {
      float alone = 0;
      map.run(input.data<float>() + i, &alone, 1);
      ASSERT_EQ(alone, output.data<float>()[i]) << map.kernel << " of " << values[i];
      ASSERT_LE(error_of(tested, input.data<float>()[i], alone), tested.most_error)
          << map.kernel << " of " << values[i];
    }
  }
}

TEST(Unary, OddFunctionsKeepTheSignOfZero) {
  const Tensor zeros = tensor_of(DType::f32, {2}, {0, -0.0});
  for (const ops::UnaryFunction function : {sin, tan, asin, atan, sinh, asinh, atanh, expm1}) {
    const Tensor output = run_everywhere(unary({function}, DType::f32), {zeros}, DType::f32);
    EXPECT_EQ(std::bit_cast<uint32_t>(output.data<float>()[0]), 0U);
    EXPECT_EQ(std::bit_cast<uint32_t>(output.data<float>()[1]), 0x80000000U);
  }
}

TEST(Unary, TakesAnyLengthAndWorksInPlace) {
  Random random(2);
  const DType type = DType::f32;
  for (const int64_t length : {0, 1, 15, 16, 33, 20011}) {
    const Tensor input = random_tensor(random, type, {length});
    std::vector<double> expected = values_of(input);
    for (double& value : expected) value = static_cast<float>(value * value);
    const Tensor output = run_everywhere(unary({square}, type), {input}, type);
    expect_values(output, expected);
    expect_in_place(unary({square}, type), {input}, 0, output);
  }
}

TEST(LookUp, GivesEachBytesEntry) {
  Random random(3);
  ops::ByteTable entries;
  for (uint8_t& entry : entries) entry = static_cast<uint8_t>(random());
  const auto prepare = [&](const kernels::Table& table) {
    return ops::prepare_map(ops::look_up_map(entries, table));
  };
  for (const int64_t length : {1, 63, 64, 70001}) {
    const Tensor input = random_tensor(random, DType::u8, {length});
    std::vector<double> expected = values_of(input);
    for (double& value : expected) value = entries[static_cast<size_t>(value)];
    expect_values(run_everywhere(prepare, {input}, DType::u8), expected);
  }
}

TEST(Cast, KernelsRoundToNearest) {
  using enum DType;
  Random random(4);
  for (const DType from : {f32, f16, u8, s8, s32}) {
    const DType to = from == f32 ? f16 : f32;
    const Tensor input = random_tensor(random, from, {20011});
    std::vector<double> expected = values_of(input);
    for (double& value : expected) value = stored_as(to, static_cast<float>(value));
    const auto prepare = [=](const kernels::Table& table) {
      return ops::prepare_cast(from, to, table);
    };
    expect_values(run_everywhere(prepare, {input}, to), expected);
  }
}

TEST(Cast, AnyByteButZeroIsTrue) {
  std::array<uint8_t, 4> bytes = {0, 1, 2, 255};
  EXPECT_EQ(ops::elements_as<int32_t>(Tensor::wrap(bytes.data(), DType::boolean, {4})),
            (std::vector<int32_t>{0, 1, 1, 1}));
}

}  // namespace
}  // namespace lowbit::test
