#include "ops/quantize/quantize.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/harness.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

using ops::Scaling;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr DType kTypes[] = {DType::u8,  DType::s8, DType::u16, DType::s16,
                            DType::s32, DType::u4, DType::s4};

/// The stored integers; packed ones are unpacked here, not by the library.
std::vector<double> integers_of(const Tensor& tensor) {
  if (!is_4_bit(tensor.dtype())) return values_of(tensor);
  std::vector<double> values;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int bits = static_cast<const uint8_t*>(tensor.raw_data())[i / 2] >> (i % 2 * 4) & 15;
    values.push_back(tensor.dtype() == DType::s4 && bits > 7 ? bits - 16 : bits);
  }
  return values;
}

/// A block size of 0 means per channel; an axis of -9, per tensor.
struct Case {
  Shape shape;
  int axis = -9;
  int64_t block = 0;

  size_t entry(size_t element) const {
    if (axis == -9) return 0;
    const size_t along = normalize_axis(axis, shape.size());
    const int64_t inner = row_major_strides(shape)[along];
    const auto index = static_cast<int64_t>(element);
    const int64_t position = index / inner % shape[along];
    if (block == 0) return static_cast<size_t>(position);
    const int64_t blocks = (shape[along] + block - 1) / block;
    return static_cast<size_t>((index / inner / shape[along] * blocks + position / block) * inner +
                               index % inner);
  }

  /// Zero points include the type's smallest and largest.
  QuantParams params(Random& random, DType type) const {
    const IntegerRange range = range_of(type);
    std::vector<double> scales(entry(static_cast<size_t>(element_count(shape) - 1)) + 1);
    std::vector<int64_t> zero_points;
    for (double& scale : scales) {
      scale = random_float(random, 0.01F, 0.3F);
      const int64_t choices[] = {range.min, range.max, random_int(random, range.min, range.max)};
      zero_points.push_back(choices[random_int(random, 0, 2)]);
    }
    if (axis == -9) return QuantParams::per_tensor(scales[0], zero_points[0]);
    return block == 0 ? QuantParams::per_channel(scales, zero_points, axis)
                      : QuantParams::per_block(scales, zero_points, axis, block);
  }
};

const Case kCases[] = {{{}},
                       {{7}},
                       {{64}},
                       {{333}},
                       {{5, 300}, 0},
                       {{300, 5}, 0},
                       {{700, 3}, -1},
                       {{3, 67}, 1},
                       {{9, 13, 17}, 1},
                       {{40, 3, 2}, 1},
                       {{2, 99, 3}, 1},
                       {{70, 4}, 0},
                       {{2, 3, 255}, 1},
                       {{3, 96}, 1, 32},
                       {{3, 77}, -1, 16},
                       {{2, 7, 69}, 1, 3},
                       {{2, 601}, 1, 300},
                       {{5, 3}, 0, 2},
                       {{4, 5}, 1, 1000},
                       {{3, 70}, 1, 1}};
// Long enough to be split between threads, in the middle of rows and runs.
const Case kLongCases[] = {{{35001}},      {{7, 5001}, 0},      {{5001, 7}, 0},
                           {{5001, 7}, 1}, {{35, 1001}, 1, 24}, {{35, 1001}, 0, 4}};

double quantized(double real, const QuantParams& params, size_t entry, DType type,
                 Scaling scaling) {
  const auto x = static_cast<float>(real);
  const auto scale = static_cast<float>(params.scales()[entry]);
  const double steps = std::nearbyint(scaling == Scaling::divide ? x / scale : x * (1 / scale));
  const double level =
      (std::isnan(steps) ? 0 : steps) + static_cast<double>(params.zero_points()[entry]);
  return std::clamp<double>(level, range_of(type).min, range_of(type).max);
}

std::vector<double> dequantized(const Tensor& input, const QuantParams& params, const Case& c) {
  std::vector<double> values = integers_of(input);
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t entry = c.entry(i);
    values[i] = static_cast<float>(static_cast<int64_t>(values[i]) - params.zero_points()[entry]) *
                static_cast<float>(params.scales()[entry]);
  }
  return values;
}

/// Ties, values beyond the type's range, and now and then one that is no ordinary number.
Tensor hard_reals(Random& random, DType real, DType type, const QuantParams& params,
                  const Case& c) {
  const double odd[] = {std::nan(""), kInfinity, -kInfinity, 0x1p32, -3e38, -0.0, 1e-42};
  std::vector<double> values(static_cast<size_t>(element_count(c.shape)));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto bits = random_int(random, 1, static_cast<int64_t>(bit_width(type)) + 1);
    const double halves =
        std::round(std::ldexp(random_float(random, -2, 2), static_cast<int>(bits)));
    values[i] = random_int(random, 0, 99) == 0 ? odd[random_int(random, 0, 6)]
                                               : halves / 2 * params.scales()[c.entry(i)];
  }
  return tensor_of(real, c.shape, values);
}

Tensor run_quantize(const Tensor& input, DType type, const QuantParams& params, Scaling scaling) {
  const ops::QuantizeSpec spec = {input.dtype(), type, params, scaling};
  return run_everywhere([&](const auto& table) { return ops::prepare_quantize(spec, table); },
                        {input}, type);
}

Tensor run_dequantize(const Tensor& input, const QuantParams& params, DType real = DType::f32) {
  const ops::DequantizeSpec spec = {input.dtype(), real, params};
  return run_everywhere([&](const auto& table) { return ops::prepare_dequantize(spec, table); },
                        {input}, real);
}

void check_both_ways(Random& random, const Case& c, DType type, DType real, Scaling scaling) {
  SCOPED_TRACE(text(real, " ", type, " ", c.shape, " axis ", c.axis, " block ", c.block));
  const QuantParams params = c.params(random, type);
  const Tensor reals = hard_reals(random, real, type, params, c);
  std::vector<double> expected = values_of(reals);
  for (size_t i = 0; i < expected.size(); ++i) {
    expected[i] = quantized(expected[i], params, c.entry(i), type, scaling);
  }
  EXPECT_EQ(integers_of(run_quantize(reals, type, params, scaling)), expected);

  const Tensor integers = random_tensor(random, type, c.shape);
  expect_values(run_dequantize(integers, params, real),
                values_of(tensor_of(real, c.shape, dequantized(integers, params, c))));
}

TEST(Quantize, MatchesTheFormulasForEveryTypeAndLayout) {
  Random random(1);
  for (const Case& c : kCases) {
    for (const DType type : kTypes) {
      check_both_ways(random, c, type, DType::f32, Scaling::divide);
      check_both_ways(random, c, type, DType::f32, Scaling::reciprocal);
    }
    check_both_ways(random, c, DType::s8, DType::f16, Scaling::divide);
  }
}

TEST(Quantize, SplitsBetweenThreadsAnywhere) {
  Random random(2);
  for (const Case& c : kLongCases) {
    check_both_ways(random, c, DType::u8, DType::f32, Scaling::divide);
    check_both_ways(random, c, DType::s4, DType::f16, Scaling::reciprocal);
  }
}

// The kernel divides by a reciprocal and a correction, within a range of scales.
TEST(Quantize, DividesExactlyBesideEveryTie) {
  Random random(7);
  std::vector<float> scales = {0x1.fffffep-1F, 0x1.000002p0F, 0x1p-60F,       0x1.000002p-60F,
                               0x1p60F,        0x1p-140F,     0x1.fffffep59F, 0x1.8p119F};
  while (scales.size() < 200) {
    scales.push_back(
        std::ldexp(random_float(random, 1, 2), static_cast<int>(random_int(random, -70, 70))));
  }
  for (const float scale : scales) {
    const QuantParams params = QuantParams::per_tensor(scale, 0);
    std::vector<double> reals;
    std::vector<double> expected;
    for (int level = -128; level < 128; ++level) {
      const float tie = (static_cast<float>(level) + 0.5F) * scale;
      for (const float real : {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)}) {
        reals.push_back(real);
        expected.push_back(quantized(real, params, 0, DType::s8, Scaling::divide));
      }
    }
    const Tensor input = tensor_of(DType::f32, {std::ssize(reals)}, reals);
    expect_values(run_quantize(input, DType::s8, params, Scaling::divide), expected);
  }
}

TEST(Quantize, RoundsTiesToEven) {
  const Tensor input = tensor_of(
      DType::f32, {12}, {-5.5, -4.5, -3.5, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5});
  expect_values(run_quantize(input, DType::u8, QuantParams::per_tensor(1, 5), Scaling::divide),
                {0, 1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11});
}

TEST(Quantize, SaturatesInBodyAndTailWithEitherExtremeZeroPoint) {
  // 2^31 - 128 is the largest f32 that fits s32; adding a zero point to it must not wrap.
  for (const double value : {kInfinity, 0x1p32, 0x1p31 - 128, std::nan("")}) {
    for (const DType type : kTypes) {
      const IntegerRange range = range_of(type);
      const auto params = QuantParams::per_channel({1, 1}, {range.min, range.max}, 1);
      std::vector<double> values(2 * 37);
      std::vector<double> expected;
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = i / 2 % 2 == 0 ? value : -value;
        expected.push_back(quantized(values[i], params, i % 2, type, Scaling::divide));
      }
      const Tensor input = tensor_of(DType::f32, {37, 2}, values);
      EXPECT_EQ(integers_of(run_quantize(input, type, params, Scaling::divide)), expected) << value;
    }
  }
}

TEST(Quantize, DequantizesBlocks) {
  const Tensor nines = tensor_of(DType::u8, {8}, std::vector<double>(8, 9));
  expect_values(run_dequantize(nines, QuantParams::per_block({1, 2, 3, 4}, {1, 2, 3, 4}, 0, 2)),
                {8, 8, 14, 14, 18, 18, 20, 20});
  expect_values(run_dequantize(nines, QuantParams::per_block({0, -2}, {1, 2}, 0, 5)),
                {0, 0, 0, 0, 0, -14, -14, -14});
}

TEST(Quantize, RequantizesBetweenAllTypes) {
  Random random(3);
  const Case from = {{45, 51}, 0};
  const Case to = {{45, 51}, 1, 8};
  for (const DType source : kTypes) {
    for (const DType target : kTypes) {
      const ops::RequantizeSpec spec = {source, target, from.params(random, source),
                                        to.params(random, target), Scaling::reciprocal};
      const Tensor input = random_tensor(random, source, from.shape);
      std::vector<double> expected = dequantized(input, spec.input_params, from);
      for (size_t i = 0; i < expected.size(); ++i) {
        expected[i] = quantized(expected[i], spec.output_params, to.entry(i), target, spec.scaling);
      }
      const Tensor output = run_everywhere(
          [&](const auto& table) { return ops::prepare_requantize(spec, table); }, {input}, target);
      EXPECT_EQ(integers_of(output), expected) << text(source, " to ", target);
    }
  }
}

TEST(Quantize, TakesEmptyTensors) {
  const Tensor input = Tensor::empty(DType::f32, {0, 2});
  const auto params = QuantParams::per_channel({1, 2}, {0, 0}, 1);
  EXPECT_EQ(run_quantize(input, DType::u8, params, Scaling::divide).shape(), input.shape());
}

}  // namespace
}  // namespace lowbit::test
