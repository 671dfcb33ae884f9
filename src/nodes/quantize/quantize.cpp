// The QuantizeLinear (Q) and DequantizeLinear (DQ) nodes. With one constant scale and zero point,
// those become an encoding on the integer edge, which is what the passes look for.
#include "nodes/quantize/quantize.h"

#include <cmath>

#include "graph/line_wise.h"
#include "ops/quantize/quantize.h"

namespace lowbit::nodes {
namespace {

enum Input : size_t { kData, kScale, kZeroPoint };

// What the two directions share.
class Conversion : public ParameterizedOp, public AnyLayout, public LineWise {
 public:
  Conversion(DType output, Spread spread) : output_(output), spread_(spread) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {{output_, node.input_type(kData).shape}};
  }

  // Several scales tie it to the positions along their axis.
  size_t mixed_axes(size_t rank) const override {
    const bool is_last_axis = spread_.axis == -1 || spread_.axis + 1 == static_cast<int64_t>(rank);
    return is_last_axis && spread_.block_size == 0 ? 1 : rank;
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

  // Checks the scale's shape when binding. The operator gets the parameters as a flat list, and
  // would accept any shape with as many blocks.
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

class Quantize final : public Conversion {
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

class Dequantize final : public Conversion {
 public:
  using Conversion::Conversion;

  Spread spread() const { return spread_; }
  bool is_folded_last() const override { return true; }

  void simplify(Node& node) override {
    if (output_ != DType::f32) return;  // An integer operator would skip the rounding to f16.
    const DType type = node.input_type(kData).dtype;
    node.set_input(kData, node.input(kData), take_encoding(node, type, kScale));
  }

  std::optional<QuantizedConstant> quantized_constant(const Node& node) const {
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

}  // namespace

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

NewOp quantize_op(DType type, Spread spread) {
  return {"QuantizeLinear", std::make_unique<Quantize>(type, spread)};
}

NewOp dequantize_op(DType type, Spread spread) {
  return {"DequantizeLinear", std::make_unique<Dequantize>(type, spread)};
}

bool is_quantize(const Node* node) { return op_as<Quantize>(node) != nullptr; }
bool is_dequantize(const Node* node) { return op_as<Dequantize>(node) != nullptr; }
Spread spread_of(const Node& dequantize) { return op_as<Dequantize>(&dequantize)->spread(); }

std::optional<QuantizedConstant> quantized_constant(const Value* value) {
  const auto* dequantize = value ? op_as<Dequantize>(value->producer) : nullptr;
  return dequantize ? dequantize->quantized_constant(*value->producer) : std::nullopt;
}

bool is_fixed(const Value* value) {
  const Node* producer = value->producer;
  return value->constant ||
         (is_dequantize(producer) && producer->constant(0) && constant_values(*producer));
}

}  // namespace lowbit::nodes
