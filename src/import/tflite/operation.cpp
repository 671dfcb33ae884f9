#include "import/tflite/operation.h"

#include <cmath>

#include "graph/folding.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/half_values.h"
#include "nodes/quantize/quantize.h"

namespace lowbit::tflite {
namespace {

std::optional<ops::Bounds> bounds_of_activation(int function) {
  if (function == kReluActivation) return ops::Bounds{.min = 0};
  if (function == kReluToOneActivation) return ops::Bounds{-1, 1};
  if (function == kRelu6Activation) return ops::Bounds{0, 6};
  return {};
}

// Wider integers have a scale only as a bias, or next to QUANTIZE and DEQUANTIZE.
bool holds_levels(const TensorInfo& info) {
  return info.quantization && bit_width(info.type) <= 16;
}

std::vector<Value*> conversion_inputs(Builder& g, Value* data, DType levels,
                                      const Quantization& quantization) {
  const Tensor& scales = quantization.scales;
  Value* scale = g.constant(scales.size() == 1 ? scales.reshape({}) : scales);
  if (quantization.is_symmetric()) return {data, scale};
  const auto [least, most] = range_of(levels);
  for (const int64_t point : ops::elements_as<int64_t>(quantization.zero_points)) {
    require(point >= least && point <= most, "the zero point ", point, " is outside ", levels);
  }
  const Tensor zero_points = Tensor::empty(levels, *scale->type.shape);
  ops::cast_elements(quantization.zero_points, levels, zero_points.raw_data());
  return {data, scale, g.constant(zero_points)};
}

}  // namespace

Value* dequantized(Builder& g, Value* levels, const Quantization& quantization) {
  using enum DType;
  check_type(levels, {u8, s8, u16, s16, s32, u4, s4, s2}, "a quantized tensor");
  return g.add(dequantize_op(f32, {quantization.axis, quantization.block_size}),
               conversion_inputs(g, levels, levels->type.dtype, quantization));
}

Value* quantized(Builder& g, Value* real, DType type, const Quantization& quantization) {
  check_type(real, {DType::f32}, "what is quantized");
  if (type != DType::s32 && bit_width(type) > 16) {
    fail(ErrorCode::unsupported, "nothing can be quantized to ", type);
  }
  return g.add(quantize_op(type, {quantization.axis, quantization.block_size}),
               conversion_inputs(g, real, type, quantization));
}

Value* clamped(Builder& g, Value* x, double low, double high) {
  check_numbers(x, "what is clamped");
  const bool is_open = std::isinf(high);
  return g.add(named(is_open ? "Relu" : "Clip", clip_op()),
               {x, scalar_like(g, x, low), is_open ? nullptr : scalar_like(g, x, high)});
}

Value* activation(Builder& g, Value* x, int function) {
  if (function == kNoActivation) return x;
  if (function == kTanhActivation)
    return g.add(named("Tanh", unary_op({ops::UnaryFunction::tanh})), {x});
  const std::optional<ops::Bounds> bounds = bounds_of_activation(function);
  if (!bounds) fail(ErrorCode::unsupported, "activation function ", function, " is not supported");
  return clamped(g, x, bounds->min, bounds->max);
}

const Tensor& constant_of(Value* value, std::string_view role) {
  if (!fold_early(*value)) fail(ErrorCode::unsupported, role, " must be constant");
  return *value->constant;
}

Variables& Operation::variables() const {
  if (scope_.graph().is_body)
    fail(ErrorCode::unsupported, "variables cannot be used in a branch or a loop");
  return scope_.context().variables;
}

std::vector<std::byte> Operation::custom_options() const {
  Source& source = scope_.context().file.source();
  source.spend(info_.custom_options.count);
  std::vector<std::byte> bytes(info_.custom_options.count);
  source.read(info_.custom_options.offset, bytes);
  return bytes;
}

const TensorInfo& Operation::input_info(size_t input) const {
  require(has_input(input), "input ", input, " is missing");
  return scope_.subgraph().tensor(info_.inputs[input]);
}

const TensorInfo& Operation::output_info(size_t output) const {
  require(output < output_count(), "output ", output, " is missing");
  return scope_.subgraph().tensor(info_.outputs[output]);
}

Slot& Operation::slot(size_t input) const {
  input_info(input);
  return scope_.slot(info_.inputs[input]);
}

Value* Operation::packed(size_t input) const {
  const Slot& found = slot(input);
  require(found.stored != nullptr, "input ", input, " is a resource, but must hold numbers");
  return part_ == Part::imaginary && found.imaginary ? found.imaginary : found.stored;
}

Value* Operation::stored(size_t input) {
  Value* value = packed(input);
  return is_sub_byte(value->type.dtype) ? cast(*this, value, DType::s8) : value;
}

Value* Operation::real(size_t input) {
  const TensorInfo& info = input_info(input);
  if (!holds_levels(info) && !is_half(info.type)) return stored(input);
  Value*& numbers = slot(input).real;
  if (numbers != nullptr) return numbers;
  return numbers = is_half(info.type) ? cast(*this, packed(input), DType::f32)
                                      : dequantized(*this, packed(input), *info.quantization);
}

Value* Operation::floats(size_t input) {
  Value* value = real(input);
  check_type(value, {DType::f32}, text("input ", input));
  return value;
}

Value* Operation::indices(size_t input) {
  using enum DType;
  Value* value = stored(input);
  check_type(value, {u8, s8, u16, s16, u32, s32, s64}, text("input ", input));
  return settled(cast(*this, value, s64));
}

Value* Operation::list(size_t input) {
  Value* value = indices(input);
  if (value->type.has_rank(1)) return value;
  return settled(add(reshape_op(), {value, list_of(*this, {-1})}));
}

Ints Operation::integers(size_t input) {
  return ops::elements_as<int64_t>(constant_of(indices(input), text("input ", input)));
}

int64_t Operation::integer(size_t input) {
  const Ints values = integers(input);
  require(values.size() == 1, "input ", input, " has ", values.size(), " values, but needs one");
  return values[0];
}

size_t Operation::rank(size_t input) const {
  return packed(input)->type.shape.value_or(input_info(input).shape).size();
}

int64_t Operation::size(size_t input, int64_t axis) const {
  const int64_t certain = packed(input)->type.dimension(axis);
  if (certain != kUnknown) return certain;
  const Shape& declared = input_info(input).shape;
  return declared[normalize_axis(axis, declared.size())];
}

Slot& Operation::result(size_t output) {
  output_info(output);
  return scope_.result(info_.outputs[output]);
}

void Operation::set(Value* stored, size_t output) {
  const DType type = output_info(output).type;
  if (is_sub_byte(type)) stored = cast(*this, stored, type);
  require(stored->type.dtype == type, "output ", output, " is declared as ", type, ", but is ",
          stored->type.dtype);
  if (part_ == Part::imaginary) {
    result(output).imaginary = stored;
  } else {
    result(output) = {.stored = stored, .source = &info_};
  }
}

void Operation::set_real(Value* real, size_t output) {
  const TensorInfo& info = output_info(output);
  if (holds_levels(info)) return set(quantized(*this, real, info.type, *info.quantization), output);
  if (!is_half(info.type)) return set(real, output);
  check_type(real, {DType::f32}, "the result");
  set(cast(*this, real, info.type), output);
  result(output).real = real;
}

void Operation::set_slot(const Slot& slot, size_t output) {
  if (slot.stored != nullptr) set(slot.stored, output);
  result(output) = {slot.stored, slot.imaginary, nullptr, slot.variable};
}

// Converters mostly choose the output's range so that quantizing does the clamping.
Value* Operation::activated(Value* result, int field) {
  const int function = options.byte(field);
  const std::optional<ops::Bounds> bounds = bounds_of_activation(function);
  const std::optional<Encoding> output = output_info().encoding();
  if (bounds && output && is_8_bit(output->type)) {
    const auto [least, most] = range_of(output->type);
    const auto level = [&](float limit) {
      return std::nearbyint(limit / output->scale) + static_cast<float>(output->zero_point);
    };
    if (level(bounds->min) <= static_cast<float>(least) &&
        level(bounds->max) >= static_cast<float>(most)) {
      return result;
    }
  }
  return activation(*this, result, function);
}

}  // namespace lowbit::tflite
