#include "api/c/operator_options.h"

#include "api/c/arguments.h"
#include "tensor/dtype.h"

namespace lowbit::capi {
namespace {

constexpr Choice<WeightLayout> kLayouts[] = {
    {LOWBIT_LAYOUT_KRSC, WeightLayout::krsc},
    {LOWBIT_LAYOUT_KCRS, WeightLayout::kcrs},
    {LOWBIT_LAYOUT_GKRSC, WeightLayout::gkrsc},
    {LOWBIT_LAYOUT_GRSCK, WeightLayout::grsck},
};

constexpr Choice<Reduce> kReductions[] = {
    {LOWBIT_REDUCE_SUM, Reduce::sum},
    {LOWBIT_REDUCE_MEAN, Reduce::mean},
    {LOWBIT_REDUCE_MIN, Reduce::min},
    {LOWBIT_REDUCE_MAX, Reduce::max},
};

template <typename Options>
void set_clamp(Options& options, const lowbit_range* clamp) {
  if (clamp == nullptr) return;
  options.min = clamp->min;
  options.max = clamp->max;
}

// The fields that convolutions and products share.
template <typename Options, typename Given>
Options product_options(const Given& given) {
  Options options = {
      .groups = given.groups != 0 ? given.groups : 1,
      .input = encoding_from(given.input, "input").value_or(Encoding{}),
      .output = encoding_from(given.output, "output").value_or(Encoding{}),
      .weight_scales = list_from(given.weight_scales, given.weight_scale_count, "weight_scales"),
      .weight_zero_points =
          list_from(given.weight_zero_points, given.weight_zero_point_count, "weight_zero_points"),
      .plain_sums = given.plain_sums != 0};
  set_clamp(options, given.clamp);
  return options;
}

}  // namespace

std::optional<Encoding> encoding_from(const lowbit_encoding& given, const char* name) {
  if (given.type == 0 && given.scale == 0 && given.zero_point == 0) return std::nullopt;
  const DType type = dtype_from(given.type, text(name, ".type").c_str());
  require(given.scale != 0 || !is_8_bit(type), name, ".scale is 0, but ", type, " needs one");
  return Encoding{type, given.scale != 0 ? given.scale : 1, given.zero_point};
}

WeightLayout layout_from(lowbit_weight_layout layout) {
  return choose(kLayouts, layout, "layout", "lowbit_weight_layout");
}

ConvolutionOptions options_from(const lowbit_convolution_options& given) {
  auto options = product_options<ConvolutionOptions>(given);
  options.layout = layout_from(given.layout);
  options.strides = list_from(given.strides, given.stride_count, "strides");
  options.dilations = list_from(given.dilations, given.dilation_count, "dilations");
  options.padding = list_from(given.padding, given.padding_count, "padding");
  return options;
}

MatMulOptions options_from(const lowbit_matmul_options& given) {
  lowbit_matmul_options complete = given;
  if (given.input_scale_per_call != 0 && given.input.type != 0) complete.input.scale = 1;
  auto options = product_options<MatMulOptions>(complete);
  options.quantize_input = given.keep_float_input == 0;
  options.input_scale_per_call = given.input_scale_per_call != 0;
  options.transposed = given.transposed != 0;
  return options;
}

ReductionOptions options_from(const lowbit_reduction_options& given) {
  return {.axes = list_from(given.axes, given.axis_count, "axes"),
          .keep_dims = given.keep_dims != 0,
          .input = encoding_from(given.input, "input").value_or(Encoding{}),
          .output = encoding_from(given.output, "output")};
}

ChannelAffineOptions options_from(const lowbit_channel_affine_options& given) {
  if (given.reserved != 0) fail(ErrorCode::unsupported, "options sets the reserved field");
  ChannelAffineOptions options;
  if (given.type != 0) options.type = dtype_from(given.type, "type");
  set_clamp(options, given.clamp);
  return options;
}

Reduce reduce_from(lowbit_reduce function) {
  return choose(kReductions, function, "function", "lowbit_reduce");
}

}  // namespace lowbit::capi
