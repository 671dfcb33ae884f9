// The public conversions: tensors of any strides, on top of the operators of
// ops/quantize/quantize.h.
#include <algorithm>
#include <cmath>

#include "api/executors.h"
#include "base/entry_point.h"
#include "base/float_mode.h"
#include "lowbit/quantize.h"
#include "ops/copy/transpose.h"
#include "ops/encoding.h"
#include "ops/quantize/quantize.h"
#include "tensor/dtype.h"
#include "tensor/quant_params.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit {
namespace {

struct Direction {
  const char* name;
  bool from_quantized;
  bool to_quantized;
};

constexpr Direction kQuantize = {"quantize", false, true};
constexpr Direction kDequantize = {"dequantize", true, false};
constexpr Direction kRequantize = {"requantize", true, true};

void check_side(const Tensor& tensor, const char* role, bool quantized) {
  require(tensor.is_quantized() == quantized, "the ", role,
          quantized ? " must be a quantized tensor, but has no scale and zero point"
                    : " must be f32, f16 or bf16, but is a quantized tensor");
}

std::unique_ptr<ops::Prepared> prepare(const Tensor& from, const Tensor& to) {
  constexpr auto kScaling = ops::Scaling::reciprocal;
  if (!from.is_quantized()) {
    return ops::prepare_quantize({from.dtype(), to.dtype(), to.quant_params(), kScaling});
  }
  if (!to.is_quantized()) {
    return ops::prepare_dequantize({from.dtype(), to.dtype(), from.quant_params()});
  }
  return ops::prepare_requantize(
      {from.dtype(), to.dtype(), from.quant_params(), to.quant_params(), kScaling});
}

/// Fastest if the output is row-major.
void convert_in_order(const Tensor& input, const Tensor& output, Executor& executor) {
  const auto prepared = prepare(input, output);
  const ops::Step step = prepared->reshape({&input.shape(), 1});
  const Tensor source = ops::row_major(input, executor);
  const bool direct =
      output.is_contiguous() && !overlap(address_range(source), address_range(output));
  const Tensor target = direct ? output.int_repr() : Tensor::empty(output.dtype(), output.shape());
  const void* const from = source.raw_data();
  void* const to = target.raw_data();
  // The step clears the rest of a packed output's last byte, which may be someone's elements.
  const size_t used_bits = static_cast<size_t>(output.size() % 8) * bit_width(output.dtype()) % 8;
  const bool shares_byte = direct && used_bits != 0;
  uint8_t* shared = shares_byte ? static_cast<uint8_t*>(to) + output.byte_size() - 1 : nullptr;
  const auto kept = static_cast<uint8_t>(shares_byte ? *shared & 0xFFU << used_bits : 0);
  step.run({{&from, 1}, {&to, 1}}, executor);
  if (shares_byte) *shared |= kept;
  if (!direct) output.copy_from(target);
}

void convert(Direction direction, const Tensor& input, const Tensor& output, Executor& executor) {
  api::check_executor(executor);
  check_side(input, "input", direction.from_quantized);
  check_side(output, "output", direction.to_quantized);
  require(input.shape() == output.shape(), "the output has shape ", output.shape(),
          ", but the input has ", input.shape());
  if (output.is_contiguous()) return convert_in_order(input, output, executor);
  const std::vector<int> order = memory_order(output);
  convert_in_order(input.permute(order), output.permute(order), executor);
}

void convert_into(Direction direction, const Tensor& input, const Tensor& output,
                  Executor& executor) {
  entry_point(direction.name, [&] { convert(direction, input, output, executor); });
}

Tensor convert_to_new(Direction direction, const Tensor& input, DType type,
                      const QuantParams* params, Executor& executor) {
  return entry_point(direction.name, [&] {
    const std::vector<int> order = memory_order(input);
    Tensor output =
        Tensor::empty(type, permuted(input.shape(), order)).permute(inverse_order(order));
    if (params != nullptr) output = output.with_quant_params(*params);
    convert(direction, input, output, executor);
    return output;
  });
}

}  // namespace

Tensor quantize(const Tensor& input, DType type, const QuantParams& params, Executor& executor) {
  return convert_to_new(kQuantize, input, type, &params, executor);
}

Tensor dequantize(const Tensor& input, DType type, Executor& executor) {
  return convert_to_new(kDequantize, input, type, nullptr, executor);
}

Tensor requantize(const Tensor& input, DType type, const QuantParams& params, Executor& executor) {
  return convert_to_new(kRequantize, input, type, &params, executor);
}

void quantize_into(const Tensor& input, const Tensor& output, Executor& executor) {
  convert_into(kQuantize, input, output, executor);
}

void dequantize_into(const Tensor& input, const Tensor& output, Executor& executor) {
  convert_into(kDequantize, input, output, executor);
}

void requantize_into(const Tensor& input, const Tensor& output, Executor& executor) {
  convert_into(kRequantize, input, output, executor);
}

int32_t quantize_value(float value, const Encoding& encoding) {
  const DefaultFloatMode mode;
  const IntegerRange range = quantized_range(encoding.type);
  ops::check_encoding(encoding, "the quantized value");
  const float scaled = value * (1.0F / encoding.scale);
  if (std::isnan(scaled)) return encoding.zero_point;
  const double level = static_cast<double>(std::nearbyint(scaled)) + encoding.zero_point;
  return static_cast<int32_t>(
      std::clamp(level, static_cast<double>(range.min), static_cast<double>(range.max)));
}

float dequantize_value(int32_t value, const Encoding& encoding) {
  const DefaultFloatMode mode;
  check_zero_points(QuantParams::per_tensor(encoding.scale, encoding.zero_point), encoding.type);
  const IntegerRange range = range_of(encoding.type);
  require(value >= range.min && value <= range.max, "the quantized value is ", value, ", but ",
          encoding.type, " holds ", range.min, " to ", range.max);
  return dequantized(value, encoding.scale, encoding.zero_point);
}

int32_t requantize_value(int32_t value, const Encoding& from, const Encoding& to) {
  return quantize_value(dequantize_value(value, from), to);
}

}  // namespace lowbit
