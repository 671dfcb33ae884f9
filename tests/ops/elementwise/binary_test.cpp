#include "ops/elementwise/binary.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "support/reference.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

using ops::BinaryFunction;
using enum BinaryFunction;

const std::vector<std::pair<Shape, Shape>> kShapePairs = {
    {{}, {}},           {{1}, {1, 1}},           {{67}, {67}},
    {{3, 131}, {}},     {{}, {2, 65}},           {{5, 19}, {19}},
    {{5, 1}, {1, 70}},  {{4, 1}, {4, 1}},        {{2, 3, 1, 5, 1}, {3, 4, 1, 6}},
    {{0, 3}, {1, 3}},   {{2, 1, 33}, {2, 3, 1}}, {{3, 1, 7, 401}, {5, 1, 401}},
    {{40001}, {40001}}, {{37, 24}, {24}},        {{80}, {9, 80}},
    {{131, 3}, {3}}};

PrepareFunction binary(const ops::BinarySpec& spec) {
  return [=](const kernels::Table& table) { return ops::prepare_binary(spec, table); };
}

std::vector<double> broadcast(const Tensor& a, const Tensor& b,
                              const std::function<double(double, double)>& function) {
  const std::vector<double> left = values_of(a);
  const std::vector<double> right = values_of(b);
  std::vector<double> results;
  for_each_index(broadcast_shapes(a.shape(), b.shape()), [&](const Index& index) {
    results.push_back(
        function(left[position_of(index, a.shape())], right[position_of(index, b.shape())]));
  });
  return results;
}

double apply(BinaryFunction function, double a, double b) {
  return function == add        ? a + b
         : function == subtract ? a - b
         : function == multiply ? a * b
                                : a / b;
}

template <typename T>
std::vector<T> plain(BinaryFunction function, std::vector<T> a, std::vector<T> b) {
  const auto prepared = ops::prepare_binary({function, dtype_of<T>()});
  const ops::Step step = prepared->reshape(std::vector<Shape>{{std::ssize(a)}, {std::ssize(b)}});
  std::vector<T> result(static_cast<size_t>(step.output_shape[0]));
  const void* inputs[] = {a.data(), b.data()};
  void* outputs[] = {result.data()};
  step.run({inputs, outputs}, calling_thread());
  return result;
}

TEST(Binary, FloatsAreCorrectlyRoundedUnderBroadcasting) {
  Random random(1);
  const DType type = DType::f32;
  for (const BinaryFunction function : {add, subtract, multiply, divide}) {
    for (const auto& [a_shape, b_shape] : kShapePairs) {
      SCOPED_TRACE(text(a_shape, " and ", b_shape));
      const Tensor a = random_tensor(random, type, a_shape);
      const Tensor b = random_tensor(random, type, b_shape);
      const ops::Bounds bounds = random() % 2 == 0 ? ops::Bounds{} : ops::Bounds{-0.25F, 0.5F};
      expect_values(run_everywhere(binary({function, type, bounds}), {a, b}, type),
                    broadcast(a, b, [&](double x, double y) {
                      const auto result = static_cast<float>(apply(function, x, y));
                      return std::clamp(result, bounds.min, bounds.max);
                    }));
    }
  }
}

TEST(Binary, NanPassesThroughBounds) {
  const Tensor a = tensor_of(DType::f32, {4}, {NAN, INFINITY, INFINITY, -5});
  const Tensor b = tensor_of(DType::f32, {4}, {1, -INFINITY, 1, 1});
  expect_values(run_everywhere(binary({add, DType::f32, {0, 6}}), {a, b}, DType::f32),
                {NAN, NAN, 6, 0});
}

TEST(Binary, WritesOverEitherInput) {
  Random random(2);
  const Tensor whole = random_tensor(random, DType::f32, {300, 131});
  for (const Shape& shape : {Shape{300, 131}, Shape{131}, Shape{300, 1}}) {
    const Tensor other = random_tensor(random, DType::f32, shape);
    const PrepareFunction prepare = binary({subtract});
    expect_in_place(prepare, {whole, other}, 0,
                    run_everywhere(prepare, {whole, other}, DType::f32));
    expect_in_place(prepare, {other, whole}, 1,
                    run_everywhere(prepare, {other, whole}, DType::f32));
  }
}

TEST(Binary, IntegersBroadcast) {
  Random random(3);
  for (const auto& [a_shape, b_shape] : kShapePairs) {
    const Tensor a = random_tensor(random, DType::s16, a_shape);
    const Tensor b = random_tensor(random, DType::s16, b_shape);
    expect_values(run_everywhere(binary({multiply, DType::s16}), {a, b}, DType::s16),
                  broadcast(a, b, [](double x, double y) {
                    return static_cast<int16_t>(static_cast<int64_t>(x * y));
                  }));
  }
}

TEST(Binary, IntegersWrapAndTruncate) {
  EXPECT_EQ(plain<int64_t>(add, {INT64_MAX, -3}, {1}), (std::vector<int64_t>{INT64_MIN, -2}));
  EXPECT_EQ(plain<uint8_t>(subtract, {0}, {1, 255}), (std::vector<uint8_t>{255, 1}));
  EXPECT_EQ(plain<uint16_t>(multiply, {65535}, {65535}), std::vector<uint16_t>{1});
  EXPECT_EQ(plain<int32_t>(divide, {-7, 7, INT32_MIN, 5}, {2, -2, -1, -1}),
            (std::vector<int32_t>{-3, -3, INT32_MIN, -5}));
  EXPECT_EQ(plain<uint64_t>(divide, {UINT64_MAX, 5}, {UINT64_MAX}), (std::vector<uint64_t>{1, 0}));
  EXPECT_EQ(plain<double>(divide, {1, -1}, {3, 0}), (std::vector<double>{1.0 / 3, -INFINITY}));
}

TEST(Binary, RefusesBadInput) {
  expect_error([] { plain<int32_t>(divide, {1, 2}, {3, 0}); }, "division by zero, at element 1");
  expect_error([] { plain<float>(add, {1, 2}, {1, 2, 3}); }, "[3]");
  expect_error([] { ops::prepare_binary({add, DType::boolean}); }, "no arithmetic on bool");
  expect_error([] { ops::prepare_binary({add, DType::s32, {0, 1}}); }, "on f32, not s32");
  expect_error([] { ops::prepare_binary({add, DType::f32, {1, 0}}); }, "is empty");
  const Encoding u8 = {DType::u8};
  expect_error([&] { ops::prepare_quantized_add({u8, {}, u8}); }, "the second input is f32");
  expect_error(
      [&] {
        ops::prepare_quantized_add({u8, u8, {DType::u8, 0}});
      },
      "scale of the output");
}

Encoding random_encoding(Random& random, bool is_signed) {
  return {is_signed ? DType::s8 : DType::u8, random_float(random, 0.01F, 0.05F),
          static_cast<int32_t>(random_int(random, 0, 255) - (is_signed ? 128 : 0))};
}

TEST(QuantizedAdd, FollowsItsFormulaForEveryMixOfSigns) {
  Random random(4);
  for (int signs = 0; signs < 8; ++signs) {
    for (const auto& [a_shape, b_shape] : kShapePairs) {
      const ops::QuantizedBinarySpec spec = {random_encoding(random, (signs & 1) != 0),
                                             random_encoding(random, (signs & 2) != 0),
                                             random_encoding(random, (signs & 4) != 0),
                                             random() % 2 == 0 ? ops::Bounds{} : ops::Bounds{0, 2}};
      const Tensor a = random_tensor(random, spec.a.type, a_shape);
      const Tensor b = random_tensor(random, spec.b.type, b_shape);
      const auto prepare = [&](const auto& table) { return prepare_quantized_add(spec, table); };
      const Tensor sum = run_everywhere(prepare, {a, b}, spec.output.type);
      const float scale = spec.output.scale;
      expect_values(
          sum, broadcast(a, b, [&](double x, double y) {
            const float level = static_cast<float>(x - spec.a.zero_point) * (spec.a.scale / scale) +
                                static_cast<float>(y - spec.b.zero_point) * (spec.b.scale / scale);
            return encode_level(std::clamp(level, spec.bounds.min / scale, spec.bounds.max / scale),
                                spec.output);
          }));
      if (a.size() == sum.size()) expect_in_place(prepare, {a, b}, 0, sum);
    }
  }
}

TEST(QuantizedMultiply, FollowsItsFormulaForEveryMixOfSigns) {
  Random random(11);
  for (const auto& [a_shape, b_shape] : kShapePairs) {
    const auto encoding = [&](float scale) {
      const bool is_signed = random_int(random, 0, 1) != 0;
      return Encoding{is_signed ? DType::s8 : DType::u8, scale * random_float(random, 0.5F, 2),
                      static_cast<int32_t>(random_int(random, 0, 255)) - (is_signed ? 128 : 0)};
    };
    const ops::QuantizedBinarySpec spec = {encoding(0.05F), encoding(0.02F), encoding(0.1F)};
    const Tensor a = random_tensor(random, spec.a.type, a_shape);
    const Tensor b = random_tensor(random, spec.b.type, b_shape);
    const auto prepare = [&](const kernels::Table& table) {
      return ops::prepare_quantized_multiply(spec, table);
    };
    const auto scale = static_cast<float>(double{spec.a.scale} * spec.b.scale / spec.output.scale);
    expect_values(run_everywhere(prepare, {a, b}, spec.output.type),
                  broadcast(a, b, [&](double x, double y) {
                    const double levels = (x - spec.a.zero_point) * (y - spec.b.zero_point);
                    return encode_level(static_cast<float>(levels) * scale, spec.output);
                  }));
  }
}

/// Few different values, so that many pairs are equal.
Tensor coarse_tensor(Random& random, DType type, const Shape& shape) {
  const double choices[] = {-INFINITY, -2, -0.5, 0, 0.5, 3, INFINITY, NAN};
  std::vector<double> values(static_cast<size_t>(element_count(shape)));
  for (double& value : values) value = choices[random_int(random, 0, 7)];
  return tensor_of(type, shape, values);
}

TEST(Pairwise, KernelsFollowTheirFormulas) {
  using enum ops::BinaryFunction;
  using Formula = double (*)(double, double);
  const std::pair<ops::BinaryFunction, Formula> formulas[] = {
      {equal, [](double x, double y) { return x == y ? 1.0 : 0.0; }},
      {less, [](double x, double y) { return x < y ? 1.0 : 0.0; }},
      {less_or_equal, [](double x, double y) { return x <= y ? 1.0 : 0.0; }},
      {unordered, [](double x, double y) { return std::isunordered(x, y) ? 1.0 : 0.0; }},
      {minimum, [](double x, double y) { return std::isunordered(x, y) ? NAN : std::min(x, y); }},
      {maximum, [](double x, double y) { return std::isunordered(x, y) ? NAN : std::max(x, y); }},
      {prelu, [](double x, double y) { return x < 0 ? x * y : x; }}};
  Random random(12);
  for (const auto& [a_shape, b_shape] : kShapePairs) {
    for (const auto& formula : formulas) {
      const DType type = DType::f32;
      const Tensor a = coarse_tensor(random, type, a_shape);
      const Tensor b = coarse_tensor(random, type, b_shape);
      const auto prepare = [&](const kernels::Table& table) {
        return ops::prepare_binary({formula.first, type}, table);
      };
      const DType output = ops::is_comparison(formula.first) ? DType::boolean : type;
      expect_values(run_everywhere(prepare, {a, b}, output), broadcast(a, b, formula.second));
    }
  }
}

TEST(Select, BroadcastsAllThreeInputs) {
  Random random(13);
  const auto prepare = [](const kernels::Table& table) {
    return ops::prepare_select(DType::s32, table);
  };
  for (const auto& [first, second] : kShapePairs) {
    const Shape all = broadcast_shapes(first, second);
    std::vector<Shape> shapes = {first, second, random_int(random, 0, 1) == 0 ? all : Shape{}};
    std::shuffle(shapes.begin(), shapes.end(), random);
    std::vector<double> flags(static_cast<size_t>(element_count(shapes[0])));
    for (double& flag : flags) flag = static_cast<double>(random_int(random, 0, 1));
    const std::vector inputs = {tensor_of(DType::boolean, shapes[0], flags),
                                random_tensor(random, DType::s32, shapes[1]),
                                random_tensor(random, DType::s32, shapes[2])};
    const std::vector<double> values[] = {flags, values_of(inputs[1]), values_of(inputs[2])};
    std::vector<double> expected;
    for_each_index(all, [&](const Index& index) {
      const size_t chosen = flags[position_of(index, shapes[0])] != 0 ? 1 : 2;
      expected.push_back(values[chosen][position_of(index, shapes[chosen])]);
    });
    expect_values(run_everywhere(prepare, inputs, DType::s32), expected);
  }
}

TEST(QuantizedAdd, RoundsTiesToEven) {
  const Encoding input = {DType::u8, 1, 10};
  const auto prepare = [&](const kernels::Table& table) {
    return ops::prepare_quantized_add({input, input, {DType::s8, 2, 1}}, table);
  };
  const Tensor a = tensor_of(DType::u8, {4}, {7, 9, 11, 13});
  expect_values(run_everywhere(prepare, {a, tensor_of(DType::u8, {}, {10})}, DType::s8),
                {-1, 1, 1, 3});
}

template <typename Base, typename Exponent>
Base integer_power(Base base, Exponent exponent) {
  const auto prepare = [](const kernels::Table& table) {
    return ops::prepare_binary(
        {ops::BinaryFunction::power, dtype_of<Base>(), {}, dtype_of<Exponent>()}, table);
  };
  const std::vector inputs = {Tensor::wrap(&base, dtype_of<Base>(), {}),
                              Tensor::wrap(&exponent, dtype_of<Exponent>(), {})};
  return *run_everywhere(prepare, inputs, dtype_of<Base>()).template data<Base>();
}

TEST(Pairwise, AnExponentKeepsItsOwnSign) {
  EXPECT_EQ(integer_power(uint64_t{3}, -1), 0U);
  EXPECT_EQ(integer_power(uint64_t{1}, -1), 1U);
  EXPECT_EQ(integer_power(uint64_t{UINT64_MAX}, -1), 0U);
  EXPECT_EQ(integer_power(uint64_t{3}, 40), 12157665459056928801U);
  EXPECT_EQ(integer_power(-3, uint64_t{3}), -27);
  EXPECT_EQ(integer_power(-3, (uint64_t{1} << 63) + 1),
            -3);  // Odd numbers have orders that divide 2^30.
}

}  // namespace
}  // namespace lowbit::test
