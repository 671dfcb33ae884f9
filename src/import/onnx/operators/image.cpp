// Resizing and sampling images, and what detectors do with their boxes.
#include "nodes/image/image.h"
#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

// Integers with no kernel are blended in f64, and then rounded and saturated like bytes.
void emit_wide_integers(Import& import, const ResizeOptions& options, std::vector<Value*> inputs) {
  const Formula f(import);
  const DType type = inputs[0]->type.dtype;
  const auto [least, most] = range_of(type);
  inputs[0] = cast(import, inputs[0], DType::f64);
  Value* levels = f("Round", {import.add(resize_op(options), inputs)});
  levels = f("Clip", {levels, f.scalar(levels, static_cast<double>(least)),
                      f.scalar(levels, static_cast<double>(most))});
  import.set_output(0, cast(import, levels, type));
}

void emit_resize(Import& import, const ResizeOptions& options, const std::vector<Value*>& inputs) {
  using enum DType;
  check_type(inputs[2], {f32}, "the scales");
  if (options.mode != ResizeMode::nearest) {
    check_type(inputs[0], {f32, f16, f64, u8, s8, u16, s16, u32, s32}, "an interpolated input");
    const DType type = inputs[0]->type.dtype;
    if (!is_float(type) && !is_8_bit(type)) return emit_wide_integers(import, options, inputs);
  }
  import.emit(resize_op(options), inputs);
}

ResizeOptions read_resize_options(Attributes& attributes) {
  const std::optional<Ints> axes = attributes.find<Ints>("axes");
  return {attributes.choice<ResizeMode>("mode", {"nearest", "linear", "cubic"}),
          attributes.choice<Mapping>(
              "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          attributes.choice<Rounding>("nearest_mode",
                                      {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          attributes.choice<AspectPolicy>("keep_aspect_ratio_policy",
                                          {"stretch", "not_larger", "not_smaller"}),
          axes ? std::optional(ops::vector_tensor(*axes)) : std::nullopt,
          attributes.flag("antialias"),
          attributes.flag("exclude_outside"),
          attributes.real("cubic_coeff_a", -0.75F),
          attributes.real("extrapolation_value", 0)};
}

void import_upsample(Import& import) {
  Attributes& attributes = import.attributes;
  Value* scales =
      import.opset() >= 9
          ? import.input(1)
          : import.constant(ops::vector_tensor(attributes.get<std::vector<float>>("scales")));
  emit_resize(import, {attributes.choice<ResizeMode>("mode", {"nearest", "linear"})},
              {import.input(0), nullptr, scales});
}

void import_resize(Import& import) {
  if (import.opset() < 11) return import_upsample(import);
  const ResizeOptions options = read_resize_options(import.attributes);
  Value* region = import.optional_input(1);
  check_index_type(import.optional_input(3), "the sizes");
  emit_resize(import, options,
              {import.input(0), options.mapping == Mapping::tf_crop_and_resize ? region : nullptr,
               import.optional_input(2), import.optional_input(3)});
}

void emit_sampler(Import& import, NewOp op, Value* batch_indices = nullptr) {
  Value* image = import.input(0);
  check_floats(image, "the input");
  check_floats(import.input(1), "the coordinates");
  const DType type = image->type.dtype;
  Value* result = import.add(std::move(op), {to_channels_last(import, image),
                                             cast(import, import.input(1), type), batch_indices});
  import.set_output(0, to_channels_first(import, result));
}

ops::RegionBins read_bins(Attributes& attributes, const Ints& sizes) {
  require(sizes.size() == 2 && sizes[0] > 0 && sizes[1] > 0, "the output's height and width are ",
          sizes, ", but must be two positive sizes");
  return {sizes[0], sizes[1], attributes.real("spatial_scale", 1)};
}

void import_grid_sample(Import& import) {
  using Spec = ops::GridSampleSpec;
  Attributes& attributes = import.attributes;
  const bool is_old = import.opset() < 20;
  const Spec spec{
      attributes.choice<Spec::Filter>(
          "mode", {is_old ? "bilinear" : "linear", "nearest", is_old ? "bicubic" : "cubic"}),
      attributes.choice<Spec::Outside>("padding_mode", {"zeros", "border", "reflection"}),
      attributes.flag("align_corners")};
  emit_sampler(import, grid_sample_op(spec));
}

void import_roi_align(Import& import) {
  Attributes& attributes = import.attributes;
  const ops::RoiAlignSpec spec{
      read_bins(attributes,
                {attributes.integer("output_height", 1), attributes.integer("output_width", 1)}),
      attributes.integer("sampling_ratio", 0), attributes.choice("mode", {"avg", "max"}) == 1,
      import.opset() >= 16 && attributes.choice("coordinate_transformation_mode",
                                                {"half_pixel", "output_half_pixel"}) == 0};
  check_type(import.input(2), {DType::s64}, "the batch indices");
  emit_sampler(import, roi_align_op(spec), import.input(2));
}

void import_max_roi_pool(Import& import) {
  const ops::RegionBins bins =
      read_bins(import.attributes, import.attributes.get<Ints>("pooled_shape"));
  emit_sampler(import, max_roi_pool_op(bins));
}

void import_non_max_suppression(Import& import) {
  const std::vector inputs = {import.input(0), import.input(1), import.optional_input(2),
                              import.optional_input(3), import.optional_input(4)};
  check_type(inputs[0], {DType::f32}, "the boxes");
  check_type(inputs[1], {DType::f32}, "the scores");
  import.emit(suppression_op(import.attributes.flag("center_point_box")), inputs);
}

void import_lrn(Import& import) {
  check_floats(import.input(0), "the input");
  Attributes& attributes = import.attributes;
  import.emit(response_normalization_op({.size = attributes.get<int64_t>("size"),
                                         .alpha = attributes.real("alpha", 1e-4F),
                                         .beta = attributes.real("beta", 0.75F),
                                         .bias = attributes.real("bias", 1)}),
              {import.input(0)});
}

}  // namespace

std::vector<Operator> image_operators() {
  return {
      {"", "GridSample", import_grid_sample, Inputs::mixed},
      {"", "LRN", import_lrn},
      {"", "MaxRoiPool", import_max_roi_pool},
      {"", "NonMaxSuppression", import_non_max_suppression},
      {"", "Resize", import_resize, Inputs::mixed},
      {"", "RoiAlign", import_roi_align},
      {"", "Upsample", import_upsample, Inputs::mixed},
  };
}

}  // namespace lowbit::onnx
