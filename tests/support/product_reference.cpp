#include "support/product_reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::test {
namespace {

template <typename T>
T for_channel(const std::vector<T>& values, int64_t channel, int64_t channels) {
  return values[static_cast<size_t>(channel / (channels / std::ssize(values)))];
}

// The first element under each tap of one output pixel's window; -1 in the padding.
std::vector<int64_t> window_starts(const ConvolutionCase& layer, const Shape& output,
                                   int64_t pixel) {
  const Shape& input = layer.input.shape();
  const Shape kernel(layer.weights.shape().begin() + 1, layer.weights.shape().end() - 1);
  const ops::Window& window = layer.spec.window;
  std::vector<int64_t> starts(static_cast<size_t>(element_count(kernel)));
  for (int64_t tap = 0; tap < std::ssize(starts); ++tap) {
    int64_t pixel_rest = pixel;
    int64_t tap_rest = tap;
    int64_t stride = input.back();
    int64_t start = 0;
    bool is_inside = true;
    for (size_t axis = kernel.size(); axis-- > 0;) {
      const int64_t cell = pixel_rest % output[axis + 1] * window.strides[axis] +
                           tap_rest % kernel[axis] * window.dilations[axis] - window.padding[axis];
      is_inside = is_inside && cell >= 0 && cell < input[axis + 1];
      start += cell * stride;
      stride *= input[axis + 1];
      pixel_rest /= output[axis + 1];
      tap_rest /= kernel[axis];
    }
    starts[static_cast<size_t>(tap)] = is_inside ? start + pixel_rest * stride : -1;
  }
  return starts;
}

double encode(float value, const Encoding& encoding, ops::Bounds bounds) {
  const auto level = [&](float real) {
    const double lowest = encoding.type == DType::s8 ? -128 : 0;
    return std::clamp(double{std::rint(real)} + encoding.zero_point, lowest, lowest + 255);
  };
  return std::clamp(level(value), level(bounds.min / encoding.scale),
                    level(bounds.max / encoding.scale));
}

double store_float(float value, DType type, ops::Bounds bounds) {
  value = std::clamp(value, bounds.min, bounds.max);
  return type == DType::f16 ? to_float(to_half(value)) : value;
}

double finish_integer(int64_t sum, float weight_scale, float real_bias,
                      const ops::ProductSpec& spec) {
  if (spec.output.type == DType::s32) {
    return std::clamp<double>(static_cast<int32_t>(sum), spec.bounds.min, spec.bounds.max);
  }
  const auto value = static_cast<float>(sum);
  if (is_float(spec.output.type)) {
    return store_float(value * (spec.input.scale * weight_scale) + real_bias, spec.output.type,
                       spec.bounds);
  }
  const float multiplier = spec.input.scale * weight_scale / spec.output.scale;
  return encode(value * multiplier + real_bias / spec.output.scale, spec.output, spec.bounds);
}

double add_residual(double product, double other, const ops::ProductSpec& spec,
                    const ops::Residual& residual) {
  if (is_float(spec.output.type)) {
    return store_float(static_cast<float>(product) + static_cast<float>(other), spec.output.type,
                       residual.bounds);
  }
  const auto term = [&](double level, const Encoding& encoding) {
    return static_cast<float>(level - encoding.zero_point) *
           (encoding.scale / residual.output.scale);
  };
  return encode(term(product, spec.output) + term(other, residual.input), residual.output,
                residual.bounds);
}

template <typename T>
T pick(Random& random, const std::vector<T>& choices) {
  return choices[static_cast<size_t>(random_int(random, 0, std::ssize(choices) - 1))];
}

Encoding random_bytes(Random& random, float scale) {
  const DType type = pick(random, std::vector{DType::u8, DType::s8});
  const IntegerRange range = range_of(type);
  const std::vector<int64_t> zero_points = {0, range.min, range.max,
                                            random_int(random, range.min, range.max)};
  return {type, scale * random_float(random, 0.5F, 2),
          static_cast<int32_t>(pick(random, zero_points))};
}

ops::Bounds random_bounds(Random& random) {
  return pick<ops::Bounds>(random, {{}, {}, {.min = 0}, {-1, 2}});
}

void randomize_integers(Random& random, ConvolutionCase& layer, const Shape& weights) {
  ops::ProductSpec& spec = layer.spec.product;
  const int64_t outputs = weights[0];
  const DType weight_type = pick(random, std::vector{DType::s8, DType::s8, DType::u8});
  layer.weights = random_tensor(random, weight_type, weights);
  const std::vector<int64_t> counts = {1, layer.spec.groups, outputs};
  spec.weight_scales.resize(static_cast<size_t>(pick(random, counts)));
  // The sums then have a spread of a few units, so that few outputs saturate.
  const int64_t depth = layer.weights.size() / outputs + 1;
  for (float& scale : spec.weight_scales) {
    scale = random_float(random, 0.003F, 0.01F) / std::sqrt(static_cast<float>(depth));
  }
  if (random_int(random, 0, 1) == 1) {
    const IntegerRange range = range_of(weight_type);
    spec.weight_zero_points.resize(static_cast<size_t>(pick(random, counts)));
    for (int32_t& zero_point : spec.weight_zero_points) {
      zero_point = static_cast<int32_t>(random_int(random, range.min, range.max));
    }
  }
  spec.input = random_bytes(random, 0.02F);
  const Encoding bytes = random_bytes(random, 0.05F);
  spec.output =
      pick<Encoding>(random, {bytes, bytes, bytes, {DType::s32}, {DType::f32}, {DType::f16}});
  spec.plain_sums = spec.output.type == DType::s32 && random_int(random, 0, 1) == 1;
  if (spec.output.type == DType::s32 || random_int(random, 0, 2) > 0) {
    std::vector<double> bias(static_cast<size_t>(outputs));
    for (double& value : bias) value = static_cast<double>(random_int(random, -20000, 20000));
    spec.bias = tensor_of(DType::s32, {outputs}, bias);
  }
}

}  // namespace

DType ConvolutionCase::output_type() const {
  return spec.product.residual ? spec.product.residual->output.type : spec.product.output.type;
}

Shape ConvolutionCase::output_shape() const {
  Shape shape = input.shape();
  const size_t rank = shape.size() - 2;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t padded =
        shape[axis + 1] + spec.window.padding[axis] + spec.window.padding[axis + rank];
    const int64_t extent = (weights.shape()[axis + 1] - 1) * spec.window.dilations[axis] + 1;
    shape[axis + 1] = (padded - extent) / spec.window.strides[axis] + 1;
  }
  shape.back() = weights.shape()[0];
  return shape;
}

ReferenceSums reference_sums(const ConvolutionCase& layer) {
  const ops::ProductSpec& spec = layer.spec.product;
  const Shape output = layer.output_shape();
  const int64_t channels = output.back();
  const int64_t group_inputs = layer.weights.shape().back();
  const bool is_integer = is_8_bit(spec.input.type);
  const double padding = is_integer ? spec.input.zero_point : 0;
  const int64_t x_zero = spec.plain_sums ? 0 : spec.input.zero_point;
  const std::vector<double> x = values_of(layer.input);
  const std::vector<double> w = values_of(layer.weights);

  ReferenceSums sums;
  for (int64_t pixel = 0; pixel * channels < element_count(output); ++pixel) {
    const std::vector<int64_t> starts = window_starts(layer, output, pixel);
    const double* weight = w.data();
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t first_input = channel / (channels / layer.spec.groups) * group_inputs;
      const int64_t w_zero =
          spec.plain_sums ? 0 : for_channel(spec.weight_zero_points, channel, channels);
      int64_t sum = 0;
      float chain = 0;
      for (const int64_t start : starts) {
        for (int64_t i = 0; i < group_inputs; ++i, ++weight) {
          const double value =
              start < 0 ? padding : x[static_cast<size_t>(start + first_input + i)];
          if (is_integer) {
            sum +=
                (static_cast<int64_t>(value) - x_zero) * (static_cast<int64_t>(*weight) - w_zero);
          } else {
            chain = std::fma(static_cast<float>(value), static_cast<float>(*weight), chain);
          }
        }
      }
      sums.push_back(is_integer ? static_cast<double>(sum) : chain);
    }
  }
  return sums;
}

std::vector<double> reference_output(const ConvolutionCase& layer, const ReferenceSums& sums) {
  const ops::ProductSpec& spec = layer.spec.product;
  const int64_t channels = layer.weights.shape()[0];
  const std::vector<double> bias =
      spec.bias ? values_of(*spec.bias) : std::vector<double>(static_cast<size_t>(channels));
  const bool bias_is_real = spec.bias && is_float(spec.bias->dtype());
  std::vector<double> results(sums.size());
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    const float real_bias = bias_is_real ? static_cast<float>(bias[channel]) : 0;
    const double integer_bias = bias_is_real ? 0 : bias[channel];
    const float scale = for_channel(spec.weight_scales, static_cast<int64_t>(channel), channels);
    const auto finish = [&](double sum) {
      return is_8_bit(spec.input.type)
                 ? finish_integer(static_cast<int64_t>(sum + integer_bias), scale, real_bias, spec)
                 : store_float(static_cast<float>(sum) + real_bias, spec.output.type, spec.bounds);
    };
    for (size_t i = channel; i < sums.size(); i += bias.size()) results[i] = finish(sums[i]);
  }
  if (layer.residual && spec.residual) {
    const std::vector<double> other = values_of(*layer.residual);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = add_residual(results[i], other[i], spec, *spec.residual);
    }
  }
  return results;
}

void check_convolution(const ConvolutionCase& layer) {
  SCOPED_TRACE(text(layer.input.dtype(), layer.input.shape(), " * ", layer.weights.dtype(),
                    layer.weights.shape(), " to ", layer.output_type(), ", groups ",
                    layer.spec.groups, ", strides ", layer.spec.window.strides, ", dilations ",
                    layer.spec.window.dilations, ", padding ", layer.spec.window.padding));
  std::vector<Tensor> inputs = {layer.input};
  if (layer.residual) inputs.push_back(*layer.residual);
  const auto prepare = [&](const kernels::Table& table) {
    auto prepared = ops::prepare_convolution(layer.weights, layer.spec, table);
    const Tensor unpacked = prepared->unpack();
    EXPECT_EQ(unpacked.shape(), layer.weights.shape());
    expect_values(unpacked, values_of(layer.weights));
    return prepared;
  };
  const Tensor output = run_everywhere(prepare, inputs, layer.output_type());
  EXPECT_EQ(output.shape(), layer.output_shape());
  expect_values(output, reference_convolution(layer));
}

ConvolutionCase random_case(Random& random, bool is_integer, const Shape& input,
                            const Shape& weights, const ops::Window& window, int64_t groups) {
  ConvolutionCase layer{.spec = {.window = window, .groups = groups}};
  ops::ProductSpec& spec = layer.spec.product;
  const std::vector floats = {DType::f32, DType::f32, DType::f16};
  if (is_integer) {
    randomize_integers(random, layer, weights);
  } else {
    layer.weights = random_tensor(random, pick(random, floats), weights);
    spec.input = {pick(random, floats)};
    spec.output = {pick(random, floats)};
  }
  layer.input = random_tensor(random, spec.input.type, input);
  // Knowing how small the image is keeps many channels on the direct path, which this reference is.
  const Shape output = layer.output_shape();
  layer.spec.image_size.assign(output.begin() + 1, output.end() - 1);
  spec.bounds = random_bounds(random);
  if (!spec.bias && random_int(random, 0, 2) > 0) {
    spec.bias = random_tensor(random, pick(random, floats), {weights[0]});
  }
  if (spec.output.type != DType::s32 && random_int(random, 0, 2) == 0) {
    const auto encoding = [&] {
      return is_float(spec.output.type) ? spec.output : random_bytes(random, 0.06F);
    };
    spec.residual = {encoding(), encoding(), random_bounds(random)};
    layer.residual = random_tensor(random, spec.residual->input.type, layer.output_shape());
  }
  return layer;
}

}  // namespace lowbit::test
