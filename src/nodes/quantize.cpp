#include "nodes/quantize.h"

#include <cmath>

#include "graph/matrix_traits.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/formula.h"
#include "ops/quantize/quantize.h"

namespace lowbit::nodes {
namespace {

enum Input : size_t { kData, kScale, kZeroPoint };

// What the two directions share.
class Conversion : public ParameterizedOp, public AnyLayout {
 public:
  Conversion(DType output, Spread spread) : output_(output), spread_(spread) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {{output_, node.input_type(kData).shape}};
  }

  std::optional<AxisOrder> adopt_layout(const Node& node, const AxisOrder& order) override {
    if (spread_.block_size != 0 || is_sub_byte(output_) ||
        is_sub_byte(node.input_type(kData).dtype)) {
      return {};
    }
    const bool is_per_tensor = !node.input(kScale) || node.input_type(kScale).size() == 1;
    if (!is_per_tensor) spread_.axis = moved_axis(spread_.axis, order);
    return order;
  }

 protected:
  QuantParams params_of(std::optional<Encoding> encoding, const Values& values) const {
    if (encoding) return ops::params_of(*encoding);
    const Tensor& scale = *values[kScale];
    const Tensor* zero_point = values[kZeroPoint];
    check_zero_point_shape(scale, zero_point);
    std::vector<double> scales = ops::elements_as<double>(scale);
    Ints zero_points = zero_point ? ops::elements_as<int64_t>(*zero_point) : Ints(scales.size());
    if (scales.size() == 1) return QuantParams::per_tensor(scales[0], zero_points[0]);
    const auto axis = static_cast<int>(spread_.axis);
    if (spread_.block_size != 0) {
      return QuantParams::per_block(std::move(scales), std::move(zero_points), axis,
                                    spread_.block_size);
    }
    require(scale.rank() == 1, "the scale has shape ", scale.shape(), ", but no block size");
    return QuantParams::per_channel(std::move(scales), std::move(zero_points), axis);
  }

  // The parameters are a plain list by now, which would fit any shape with as many blocks.
  Binder checking_blocks(Binder binder, const Tensor* scale) const {
    if (spread_.block_size == 0 || !scale || scale->size() == 1) return binder;
    return
        [this, binder = std::move(binder), given = scale->shape()](std::span<const Shape> shapes) {
          Binding binding = binder(shapes);
          Shape blocks = shapes[0];
          int64_t& length = blocks[normalize_axis(spread_.axis, blocks.size())];
          length = ceil_div(length, spread_.block_size);
          require(given == blocks, "the scale has shape ", given, ", but the blocks have ", blocks);
          return binding;
        };
  }

  DType output_;
  Spread spread_;
};

class Quantize final : public Conversion, public Quantizes {
 public:
  using Conversion::Conversion;

  void simplify(Node& node) override {
    node.output_encoding = take_encoding(node, output_, kScale);
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const DType input = node.input_type(kData).dtype;
    const DType output = node.output().type.dtype;
    const QuantParams params = params_of(node.output_encoding, values);
    if (const std::optional<Encoding> from = node.input_encoding(kData)) {
      return binder_of(ops::prepare_requantize({input, output, ops::params_of(*from), params}));
    }
    return checking_blocks(binder_of(ops::prepare_quantize({input, output, params})),
                           values[kScale]);
  }
};

class Dequantize final : public Conversion, public Dequantizes, public DequantizesBySpread {
 public:
  using Conversion::Conversion;

  Spread spread() const override { return spread_; }

  void simplify(Node& node) override {
    if (output_ != DType::f32) return;  // An integer operator would skip the rounding to f16.
    const DType type = node.input_type(kData).dtype;
    node.set_input(kData, node.input(kData), take_encoding(node, type, kScale));
  }

  std::optional<QuantizedConstant> quantized_constant(const Node& node) const override {
    const std::optional<Values> values = constant_values(node);
    if (!values || !node.constant(kData) || spread_.block_size != 0 || output_ != DType::f32) {
      return {};
    }
    const QuantParams params = params_of(node.input_encoding(kData), *values);
    const Tensor checked = node.constant(kData)->with_quant_params(params);
    return QuantizedConstant{node.input(kData),
                             {params.scales().begin(), params.scales().end()},
                             {params.zero_points().begin(), params.zero_points().end()},
                             static_cast<size_t>(checked.quant_params().axis())};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const DType input = node.input_type(kData).dtype;
    const QuantParams params = params_of(node.input_encoding(kData), values);
    return checking_blocks(binder_of(ops::prepare_dequantize({input, output_, params})),
                           values[kScale]);
  }
};

Spread read_spread(Import& import) {
  const Spread spread{import.attributes.integer("axis", 1),
                      import.attributes.integer("block_size", 0)};
  normalize_axis(spread.axis, kMaxRank);
  require(spread.block_size >= 0, "the block size is ", spread.block_size);
  return spread;
}

std::optional<DType> read_type(Import& import, std::string_view name) {
  const int64_t code = import.attributes.integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(dtype_from_onnx(code));
}

Value* ones_like(Import& import, Value* value, DType type) {
  const Formula f(import);
  return f("Expand", {import.constant(ops::filled(type, {}, 1)), f("Shape", {value})});
}

// `rne(data / scale)` in f32, with both operands and their quotient rounded to `precision`.
Value* levels_in(Import& import, DType precision, Value* data, Value* scale, Spread spread) {
  require(is_float(precision), "the precision is ", precision, ", but must be a float type");
  const Formula f(import);
  const DType wide = precision == DType::f64 ? precision : DType::f32;
  const auto rounded = [&](Value* x) { return cast(import, cast(import, x, precision), wide); };
  Value* divisors = import.add(import.make<Dequantize>(DType::f32, spread),
                               {ones_like(import, data, DType::s16), scale, nullptr});
  return cast(import, f("Round", {rounded(f("Div", {rounded(data), rounded(divisors)}))}),
              DType::f32);
}

std::vector<Value*> dequantize_inputs(Import& import, size_t first) {
  using enum DType;
  Value* data = import.input(first);
  check_type(data, {u8, s8, u16, s16, s32, u4, s4, u2, s2}, "the quantized input");
  check_type(import.input(first + kScale), {f32, f16, bf16}, "the scale");
  check_same_type(data, import.optional_input(first + kZeroPoint), "the zero point");
  return {data, import.widen(import.input(first + kScale)),
          import.optional_input(first + kZeroPoint)};
}

}  // namespace

NewOp quantize_op(DType type) {
  return {"QuantizeLinear", std::make_unique<Quantize>(type, Spread{})};
}

NewOp dequantize_op() {
  return {"DequantizeLinear", std::make_unique<Dequantize>(DType::f32, Spread{})};
}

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

void check_zero_point_shape(const Tensor& scale, const Tensor* zero_point) {
  if (!zero_point || (scale.size() == 1 && zero_point->size() == 1)) return;
  require(zero_point->shape() == scale.shape(), "the scale has shape ", scale.shape(),
          ", but the zero point ", zero_point->shape());
}

Encoding encoding_of(DType type, const Tensor* scale, const Tensor* zero_point) {
  for (const Tensor* parameter : {scale, zero_point}) {
    if (parameter == nullptr) continue;
    require(parameter->size() == 1, "a scale or zero point has shape ", parameter->shape(),
            ", but must be one value");
  }
  return {type, scale ? static_cast<float>(scale->item()) : 1.0F,
          zero_point ? static_cast<int32_t>(zero_point->item()) : 0};
}

std::optional<Encoding> take_encoding(Node& node, DType type, size_t scale) {
  if (!is_8_bit(type)) return {};
  for (const size_t input : {scale, scale + 1}) {
    const Tensor* constant = node.constant(input);
    if (node.input(input) && (!constant || constant->size() != 1)) return {};
  }
  const Encoding encoding = encoding_of(type, node.constant(scale), node.constant(scale + 1));
  // Outside this range DQ then Q might overflow or lose bits, which the passes assume it cannot.
  if (std::isnan(encoding.scale) || encoding.scale < 0x1p-100F || encoding.scale > 0x1p100F)
    return {};
  node.release_input(scale);
  node.release_input(scale + 1);
  return encoding;
}

void import_quantize_linear(Import& import) {
  using enum DType;
  import.attributes.ignore("saturate");  // For 8-bit floats alone.
  check_type(import.input(kData), {f32, f16, bf16, s32}, "the input");
  Value* data = import.widen(import.input(kData));
  check_type(import.input(kScale), {f32, f16, bf16, s32}, "the scale");
  Value* scale = import.widen(import.input(kScale));
  const Spread spread = read_spread(import);
  if (const DType precision = read_type(import, "precision").value_or(f32); precision != f32) {
    data = levels_in(import, precision, data, scale, spread);
    scale = ones_like(import, scale, f32);
  }
  data = cast(import, data, f32);
  Value* zero_point = import.optional_input(kZeroPoint);
  check_type(zero_point, {u8, s8, u16, s16, s32, u4, s4, u2, s2}, "the zero point");
  const DType implied = zero_point ? zero_point->type.dtype : u8;
  const DType type = read_type(import, "output_dtype").value_or(implied);
  require(!zero_point || type == implied, "the output type is ", type, ", but the zero point is ",
          implied);
  import.emit(import.make<Quantize>(type, spread), {data, scale, zero_point});
}

void import_dequantize_linear(Import& import) {
  const std::vector<Value*> inputs = dequantize_inputs(import, kData);
  const DType type = read_type(import, "output_dtype").value_or(import.input(kScale)->type.dtype);
  require(is_float(type) && type != DType::f64, "the output type is ", type,
          ", but must be f32, f16 or bf16");
  NewOp op = import.make<Dequantize>(type == DType::bf16 ? DType::f32 : type, read_spread(import));
  import.set_output(0, cast(import, import.add(std::move(op), inputs), type));
}

}  // namespace lowbit::nodes
