// Convolutions and pools.
#include <algorithm>

#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/conv/conv.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/fallback/fallback.h"
#include "nodes/image/image.h"

namespace lowbit::onnx {
namespace {

ops::Window read_window(Attributes& attributes) {
  ops::Window window{attributes.integers("kernel_shape"), attributes.integers("strides"),
                     attributes.integers("dilations"), attributes.integers("pads")};
  const std::string mode = attributes.find<std::string>("auto_pad").value_or("");
  if (mode.empty() || mode == "NOTSET") return window;
  require(mode == "VALID" || mode == "SAME_UPPER" || mode == "SAME_LOWER", "auto_pad is \"", mode,
          "\", but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
  require(std::all_of(window.padding.begin(), window.padding.end(),
                      [](int64_t cells) { return cells == 0; }),
          "pads and auto_pad cannot both be given");
  if (mode == "SAME_UPPER") window.auto_pad = ops::AutoPad::same_upper;
  if (mode == "SAME_LOWER") window.auto_pad = ops::AutoPad::same_lower;
  return window;
}

ops::TransposedWindow read_transposed_window(Attributes& attributes) {
  return {read_window(attributes), attributes.integers("output_padding"),
          attributes.integers("output_shape")};
}

void emit_convolution(Import& import, std::vector<Value*> inputs, DType output) {
  inputs[Product::kData] = to_channels_last(import, inputs[Product::kData]);
  NewOp op =
      convolution_op(read_window(import.attributes), import.attributes.integer("group", 1), output);
  import.set_output(0, to_channels_first(import, import.add(std::move(op), inputs)));
}

template <bool IsTransposed>
void import_conv(Import& import) {
  std::vector inputs = {import.input(0), import.input(1), import.optional_input(2)};
  check_floats(inputs[0], "the input");
  check_same_type(inputs[0], inputs[1], "the weights");
  check_same_type(inputs[0], inputs[2], "the bias");
  const DType type = inputs[0]->type.dtype;
  if (!IsTransposed && type != DType::f64) return emit_convolution(import, inputs, type);
  const ops::TransposedWindow window = IsTransposed
                                           ? read_transposed_window(import.attributes)
                                           : ops::TransposedWindow{read_window(import.attributes)};
  const int64_t groups = import.attributes.integer("group", 1);
  if (type == DType::f64)
    return import.emit(fallback_convolution_op(window, IsTransposed, groups), inputs);
  inputs[0] = to_channels_last(import, inputs[0]);
  import.set_output(
      0, to_channels_first(import, import.add(transposed_convolution_op(window, groups), inputs)));
}

void import_conv_integer(Import& import) {
  emit_convolution(import,
                   integer_product_inputs(import.input(0), import.input(1),
                                          import.optional_input(2), import.optional_input(3)),
                   DType::s32);
}

void import_qlinear_conv(Import& import) {
  std::vector<Value*> inputs = qlinear_product_inputs(import, 6);
  inputs[Product::kBias] = import.optional_input(8);
  check_type(inputs[Product::kBias], {DType::s32}, "the bias");
  emit_convolution(import, std::move(inputs), import.input(7)->type.dtype);
}

// A depthwise Conv over the past samples followed by the new ones.
void import_causal_conv_with_state(Import& import) {
  Value* input = import.input(0);
  Value* weights = import.input(1);
  Value* bias = import.optional_input(2);
  Value* past = import.optional_input(3);
  check_type(input, {DType::f32, DType::f16}, "the input");
  check_same_type(input, weights, "the weights");
  check_same_type(input, bias, "the bias");
  check_same_type(input, past, "the past state");
  if (weights->type.size() == kUnknown) {
    fail(ErrorCode::unsupported, "the shape of the weights must be known at load");
  }
  const int64_t taps = weights->type.dimension(2);
  require(weights->type.has_rank(3) && weights->type.dimension(1) == 1 && taps > 0,
          "the weights have shape ", *weights->type.shape, ", but must be [channels, 1, taps]");
  const int64_t dilation = import.attributes.integer("dilation", 1);
  require(dilation > 0, "the dilation is ", dilation, ", but must be positive");
  const int64_t history = checked_mul(taps - 1, dilation);

  const Formula f(import);
  // A split into one part checks the state's length.
  Value* samples =
      past ? f.concat({f("Split", {past, f.list({history})}, {{"axis", int64_t{2}}}), input}, 2)
           : f("Pad", {input, f.list({0, 0, history, 0, 0, 0})});
  import.set_output(1, f.slice(samples, 2, -history, history == 0 ? 0 : INT64_MAX));

  // One surplus output lets the window fit even if there are no new samples.
  Value* sums = f(
      "Conv", {samples, weights, bias},
      {{"group", weights->type.dimension(0)}, {"dilations", Ints{dilation}}, {"pads", Ints{0, 1}}});
  if (import.attributes.choice("activation", {"none", "silu", "swish"}) != 0) {
    sums = f("Swish", {sums});
  }
  import.set_output(0, f.slice(sums, 2, 0, -1));
}

ops::Window read_pool_window(Attributes& attributes) {
  ops::Window window = read_window(attributes);
  require(!window.kernel.empty(), "the attribute \"kernel_shape\" is missing");
  // ONNX's sizes under auto_pad are the same in both modes.
  const std::string mode = attributes.find<std::string>("auto_pad").value_or("");
  window.ceil_mode = attributes.flag("ceil_mode") && (mode.empty() || mode == "NOTSET");
  return window;
}

NewOp read_average_pool(Attributes& attributes) {
  return average_pool_op(read_pool_window(attributes), attributes.flag("count_include_pad"));
}

Value* pool_channels_first(Import& import, NewOp op, Value* input) {
  return to_channels_first(import, import.add(std::move(op), {to_channels_last(import, input)}));
}

Value* pool_in_f64(Import& import, NewOp op) {
  Value* input = cast(import, to_channels_last(import, import.input(0)), DType::f64);
  return to_channels_first(import, import.add(std::move(op), {input}));
}

Value* fallback_pool(Import& import, ops::FallbackPool function) {
  return pool_in_f64(import, fallback_pool_op(read_pool_window(import.attributes), function, 1));
}

double read_power(Import& import) {
  const int64_t power = import.attributes.integer("p", 2);
  require(power >= 1, "p is ", power, ", but must be at least 1");
  return static_cast<double>(power);
}

void emit_norm(Import& import, NewOp op) {
  check_floats(import.input(0), "the input");
  import.set_output(0,
                    cast(import, pool_in_f64(import, std::move(op)), import.input(0)->type.dtype));
}

void import_max_pool(Import& import) {
  using enum DType;
  Value* input = import.input(0);
  check_type(input, {f32, f16, f64, u8, s8}, "the input");
  import.set_output(0, input->type.dtype == f64
                           ? fallback_pool(import, ops::FallbackPool::max)
                           : pool_channels_first(
                                 import, max_pool_op(read_pool_window(import.attributes)), input));
  const bool is_reversed = import.attributes.flag("storage_order");
  if (!import.wants_output(1)) return;
  import.set_output(1, fallback_pool(import, is_reversed ? ops::FallbackPool::reversed_index
                                                         : ops::FallbackPool::index));
}

void import_average_pool(Import& import) {
  Value* input = import.input(0);
  check_floats(input, "the input");
  if (input->type.dtype != DType::f64) {
    return import.set_output(
        0, pool_channels_first(import, read_average_pool(import.attributes), input));
  }
  import.set_output(0, fallback_pool(import, import.attributes.flag("count_include_pad")
                                                 ? ops::FallbackPool::average_with_padding
                                                 : ops::FallbackPool::average));
}

void import_lp_pool(Import& import) {
  emit_norm(import, fallback_pool_op(read_pool_window(import.attributes), ops::FallbackPool::norm,
                                     read_power(import)));
}

void import_global_lp_pool(Import& import) {
  emit_norm(import, global_norm_pool_op(read_power(import)));
}

void import_qlinear_average_pool(Import& import) {
  Value* input = dequantized_input(import, 0);
  Value* result = import.attributes.flag("channels_last")
                      ? import.add(read_average_pool(import.attributes), {input})
                      : pool_channels_first(import, read_average_pool(import.attributes), input);
  quantize_output(import, result, 3);
}

}  // namespace

std::vector<Operator> conv_operators() {
  return {
      {"", "AveragePool", import_average_pool},
      {"", "CausalConvWithState", import_causal_conv_with_state},
      {"", "Conv", import_conv<false>},
      {"", "ConvInteger", import_conv_integer},
      {"", "ConvTranspose", import_conv<true>},
      {"", "GlobalLpPool", import_global_lp_pool},
      {"", "LpPool", import_lp_pool},
      {"", "MaxPool", import_max_pool},
      {"", "QLinearConv", import_qlinear_conv, Inputs::mixed},
      {kMicrosoft, "QLinearAveragePool", import_qlinear_average_pool},
  };
}

}  // namespace lowbit::onnx
