// Quantizing, dequantizing and packing.
#include <bit>

#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/quantize/quantize.h"

namespace lowbit::onnx {
namespace {

Spread read_spread(Import& import) {
  const Spread spread{import.attributes.integer("axis", 1),
                      import.attributes.integer("block_size", 0)};
  normalize_axis(spread.axis, kMaxRank);
  require(spread.block_size >= 0, "the block size is ", spread.block_size);
  return spread;
}

Value* ones_like(Import& import, Value* value, DType type) {
  const Formula f(import);
  return f("Expand", {import.constant(ops::filled(type, {}, 1)), f("Shape", {value})});
}

// A scale or zero point in f32, in a shape that broadcasts to the data's.
Value* spread_over(Import& import, Value* parameter, Value* data, Spread spread) {
  return import.add(spread_op(spread), {cast(import, parameter, DType::f32), data});
}

// `data / scale`, with both operands and their quotient rounded to `precision`.
Value* quotient_in(Import& import, DType precision, Value* data, Value* scale, Spread spread) {
  require(is_float(precision), "the precision is ", precision, ", but must be a float type");
  const DType wide = precision == DType::f64 ? precision : DType::f32;
  const auto rounded = [&](Value* x) { return cast(import, cast(import, x, precision), wide); };
  Value* divisors = rounded(spread_over(import, scale, data, spread));
  return rounded(Formula(import)("Div", {rounded(data), divisors}));
}

// Input `index`, in f32 unless it is s32.
Value* read_scale(Import& import, size_t index) {
  Value* scale = import.input(index);
  return scale->type.dtype == DType::f8e8m0 ? cast(import, scale, DType::f32) : import.widen(scale);
}

// What DequantizeLinear gives for small floats, in f32.
Value* scaled_minifloats(Import& import, Spread spread) {
  const Formula f(import);
  Value* data = import.input(0);
  check_type(import.input(1), {DType::f32, DType::f16, DType::bf16, DType::f8e8m0}, "the scale");
  Value* real = cast(import, data, DType::f32);
  if (Value* zero_point = import.optional_input(2)) {
    check_same_type(data, zero_point, "the zero point");
    real = f("Sub", {real, spread_over(import, zero_point, data, spread)});
  }
  return f("Mul", {real, spread_over(import, read_scale(import, 1), data, spread)});
}

std::vector<Value*> dequantize_inputs(Import& import, size_t first) {
  using enum DType;
  Value* data = import.input(first);
  check_type(data, {u8, s8, u16, s16, s32, u4, s4, u2, s2}, "the quantized input");
  check_type(import.input(first + 1), {f32, f16, bf16, f8e8m0}, "the scale");
  check_same_type(data, import.optional_input(first + 2), "the zero point");
  return {data, read_scale(import, first + 1), import.optional_input(first + 2)};
}

void import_quantize_linear(Import& import) {
  using enum DType;
  const Formula f(import);
  const bool saturates = import.attributes.flag("saturate", true);
  check_type(import.input(0), {f32, f16, bf16, s32}, "the input");
  Value* data = import.widen(import.input(0));
  check_type(import.input(1), {f32, f16, bf16, s32, f8e8m0}, "the scale");
  Value* scale = read_scale(import, 1);
  const Spread spread = read_spread(import);
  const DType precision = read_type(import, "precision").value_or(f32);
  Value* zero_point = import.optional_input(2);
  check_type(
      zero_point,
      {u8, s8, u16, s16, s32, u4, s4, u2, s2, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f4e2m1},
      "the zero point");
  const DType implied = zero_point ? zero_point->type.dtype : u8;
  const DType type = read_type(import, "output_dtype").value_or(implied);
  require(!zero_point || type == implied, "the output type is ", type, ", but the zero point is ",
          implied);
  if (is_minifloat(type)) {
    Value* levels = quotient_in(import, precision, data, scale, spread);
    if (zero_point) {
      // Adding a zero point of 0 would turn -0 into 0.
      Value* negative = f(
          "Sub", {f.scalar(levels, 0),
                  cast(import, spread_over(import, zero_point, data, spread), levels->type.dtype)});
      levels = f("Sub", {levels, negative});
    }
    return import.emit(cast_op(type, {saturates}), {levels});
  }
  if (precision != f32) {
    data = f("Round", {quotient_in(import, precision, data, scale, spread)});
    scale = ones_like(import, scale, f32);
  }
  import.emit(quantize_op(type, spread), {cast(import, data, f32), scale, zero_point});
}

void import_dequantize_linear(Import& import) {
  const DType scale_type = import.input(1)->type.dtype;
  const DType type =
      read_type(import, "output_dtype").value_or(is_float(scale_type) ? scale_type : DType::f32);
  const Spread spread = read_spread(import);
  const bool is_real = is_minifloat(import.input(0)->type.dtype);
  const std::vector<Value*> inputs = is_real ? std::vector<Value*>() : dequantize_inputs(import, 0);
  require(is_float(type) && type != DType::f64, "the output type is ", type,
          ", but must be f32, f16 or bf16");
  // Weights are stored values of that type. Anything else is a result between nodes.
  const bool is_unrounded = is_half(type) && !import.input(0)->constant;
  const DType computed = type == DType::f16 && !is_unrounded ? type : DType::f32;
  Value* result = is_real ? scaled_minifloats(import, spread)
                          : import.add(dequantize_op(computed, spread), inputs);
  import.set_output(0, is_unrounded ? import.narrow(result, type) : cast(import, result, type));
}

void import_dequantize_packed(Import& import) {
  check_type(import.input(0), {DType::u8}, "the input");
  const DType type = dtype_from_onnx(import.attributes.integer("output_dtype", 1));
  require(is_float(type), "the output type is ", type, ", but must be a float type");
  const ops::GgufFormat& format = ops::gguf_format(import.attributes.get<std::string>("format"));
  NewOp op = dequantize_blocks_op(format, import.attributes.get<Ints>("shape"));
  import.set_output(0, cast(import, import.add(std::move(op), {import.input(0)}), type));
}

ops::DigitCode read_code(Attributes& attributes) {
  const std::optional<int64_t> bits = attributes.find<int64_t>("bits");
  require(!bits || (*bits >= 1 && *bits <= 8), "bits is ", bits.value_or(0),
          ", but must be from 1 to 8");
  const int64_t radix = bits ? int64_t{1} << *bits : attributes.get<int64_t>("radix");
  const int64_t group_size = bits ? 1 : attributes.get<int64_t>("group_size");
  require(radix >= 2 && radix <= 256 && group_size >= 1, "cannot pack groups of ", group_size,
          " digits of radix ", radix);
  int64_t numbers = 1;
  for (int64_t i = 0; i < group_size; ++i) numbers = checked_mul(numbers, radix);
  return {static_cast<uint64_t>(radix), static_cast<size_t>(group_size),
          static_cast<size_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)))};
}

void import_pack(Import& import) {
  check_type(import.input(0), {DType::u8}, "the input");
  const std::optional<int64_t> code = import.attributes.find<int64_t>("output_type");
  import.emit(packing_op(read_code(import.attributes), import.attributes.integer("axis", -1),
                         code ? dtype_from_onnx(*code) : DType::u8),
              {import.input(0)});
}

void import_unpack(Import& import) {
  check_index_type(import.input(1), "the count");
  import.emit(packing_op(read_code(import.attributes), import.attributes.integer("axis", -1),
                         import.input(0)->type.dtype),
              {import.input(0), import.input(1)});
}

void import_dynamic_quantize_linear(Import& import) {
  import.emit(dynamic_quantize_op(), {import.input(0)});
}

}  // namespace

Value* dequantized_input(Import& import, size_t first) {
  return import.add(dequantize_op(), dequantize_inputs(import, first));
}

Value* quantized_like(Import& import, Value* real, size_t scale, const Value* like) {
  check_type(import.input(scale), {DType::f32}, "the output's scale");
  check_same_type(like, import.optional_input(scale + 1), "the output's zero point");
  return import.add(quantize_op(like->type.dtype),
                    {real, import.input(scale), import.optional_input(scale + 1)});
}

void quantize_output(Import& import, Value* real, size_t scale) {
  import.set_output(0, quantized_like(import, real, scale, import.input(0)));
}

std::vector<Operator> quantize_operators() {
  return {
      {"", "DequantizeLinear", import_dequantize_linear, Inputs::as_stored},
      {"", "DequantizePacked", import_dequantize_packed},
      {"", "DynamicQuantizeLinear", import_dynamic_quantize_linear, Inputs::as_stored},
      {"", "Pack", import_pack},
      {"", "QuantizeLinear", import_quantize_linear, Inputs::as_stored},
      {"", "Unpack", import_unpack},
      {kMicrosoft, "DequantizeLinear", import_dequantize_linear, Inputs::as_stored},
      {kMicrosoft, "QuantizeLinear", import_quantize_linear, Inputs::as_stored},
  };
}

}  // namespace lowbit::onnx
