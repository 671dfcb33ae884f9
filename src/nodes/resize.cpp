// Resize and Upsample.
#include <algorithm>
#include <cmath>

#include "base/float_mode.h"
#include "base/memory_account.h"
#include "nodes/cast.h"
#include "nodes/formula.h"
#include "nodes/resize_geometry.h"
#include "nodes/shaping.h"
#include "ops/copy/remap.h"
#include "ops/image/interpolation.h"

namespace lowbit::nodes {
namespace {

enum Input : size_t { kData, kRegion, kScales, kSizes };

enum class Mode : uint8_t { nearest, linear, cubic };

/// The last is that of opset 10 and before: up when shrinking, and otherwise down.
enum class Rounding : uint8_t { prefer_floor, prefer_ceil, floor, ceil, by_direction };

struct Options {
  Mode mode;
  Mapping mapping = Mapping::asymmetric;
  Rounding rounding = Rounding::by_direction;
  AspectPolicy policy = AspectPolicy::stretch;
  std::optional<Tensor> axes = {};
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coefficient = 0;
  float extrapolation = 0;
};

// The position is rounded to f32 first, since a scale such as a third was.
int64_t nearest_index(const Options& options, const ResizedAxis& axis, int64_t index) {
  if (axis.is_unchanged()) return index;
  double at = axis.position(options.mapping, index);
  if (std::isnan(at)) return ops::kFilled;
  if (at < 0x1p16) at = static_cast<float>(at);
  Rounding rounding = options.rounding;
  if (rounding == Rounding::by_direction) {
    rounding = axis.numerator < axis.denominator ? Rounding::ceil : Rounding::floor;
  }
  if (rounding == Rounding::prefer_floor) at -= 0.5;
  if (rounding == Rounding::prefer_ceil) at += 0.5;
  const bool is_up = rounding == Rounding::prefer_floor || rounding == Rounding::ceil;
  return std::clamp<int64_t>(static_cast<int64_t>(is_up ? std::ceil(at) : std::floor(at)), 0,
                             axis.input - 1);
}

Shape output_shape(const std::vector<ResizedAxis>& axes) {
  Shape shape;
  for (const ResizedAxis& axis : axes) shape.push_back(axis.output);
  return shape;
}

class Resize : public ParameterizedOp, public KeepsModelAxes {
 public:
  explicit Resize(Options options) : options_(std::move(options)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(kData);
    if (!type.shape) return {type};
    const std::optional<Values> values = constant_values(node);
    type.shape = values ? output_shape(axes_of(*type.shape, request_of(*values)))
                        : Shape(type.shape->size(), kUnknown);
    return {type};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const DType type = node.output_encoding ? DType::f32 : node.writes().type;
    const ops::InterpolationSpec spec{
        node.reads(kData),
        node.writes(),
        options_.mode == Mode::cubic,
        options_.cubic_coefficient,
        options_.exclude_outside,
        ops::Fill(
            stored_element(ops::filled(type, {}, options_.extrapolation), node.output_encoding))};
    return [this, spec, request = request_of(values)](std::span<const Shape> shapes) {
      return bind(spec, shapes[0], axes_of(shapes[0], request));
    };
  }

 private:
  ResizeRequest request_of(const Values& values) const {
    ResizeRequest request{.sizes = integers_of(values[kSizes]), .policy = options_.policy};
    if (values[kScales]) request.scales = ops::elements_as<float>(*values[kScales]);
    if (values[kRegion]) request.region = ops::elements_as<double>(*values[kRegion]);
    return request;
  }

  std::vector<ResizedAxis> axes_of(const Shape& input, ResizeRequest request) const {
    request.axes = listed_axes(options_.axes ? &*options_.axes : nullptr, input.size());
    for (int64_t& axis : request.axes) axis = static_cast<int64_t>(stored_axis(axis, input.size()));
    return resize_axes(input, request);
  }

  Binding bind(const ops::InterpolationSpec& spec, const Shape& input,
               const std::vector<ResizedAxis>& axes) const {
    const DefaultFloatMode mode;
    const Shape output = output_shape(axes);
    if (spec.input == spec.output &&
        std::all_of(axes.begin(), axes.end(), std::mem_fn(&ResizedAxis::is_unchanged))) {
      return view_binding(output);
    }
    if (options_.mode == Mode::nearest || element_count(output) == 0) {
      const auto source = [&](size_t axis, int64_t index) {
        return nearest_index(options_, axes[axis], index);
      };
      return {ops::remap_step(spec.output.type, input, output, source, spec.fill)};
    }
    std::vector<ops::InterpolatedAxis> interpolated;
    for (const ResizedAxis& axis : axes) {
      auto& [positions, spread] = interpolated.emplace_back();
      if (axis.is_unchanged()) continue;
      if (options_.antialias) spread = std::max(axis.denominator / axis.numerator, 1.0);
      check_memory(static_cast<size_t>(axis.output), sizeof(double));
      positions.reserve(static_cast<size_t>(axis.output));
      for (int64_t i = 0; i < axis.output; ++i)
        positions.push_back(axis.position(options_.mapping, i));
    }
    return {ops::interpolation_step(spec, input, interpolated)};
  }

  Options options_;
};

class CopyingResize final : public Resize, public MovesData {
 public:
  using Resize::Resize;

  bool keeps_every_element() const override { return false; }
};

class BlendingResize final : public Resize, public HasIntegerForm {
 public:
  using Resize::Resize;

  bool can_write_floats() const override { return true; }
};

// Integers with no kernel are blended in f64, and then rounded and saturated like bytes.
void emit_wide_integers(Import& import, const Options& options, std::vector<Value*> inputs) {
  const Formula f(import);
  const DType type = inputs[kData]->type.dtype;
  const auto [least, most] = range_of(type);
  inputs[kData] = cast(import, inputs[kData], DType::f64);
  Value* levels = f("Round", {import.add(import.make<Resize>(options), inputs)});
  levels = f("Clip", {levels, f.scalar(levels, static_cast<double>(least)),
                      f.scalar(levels, static_cast<double>(most))});
  import.set_output(0, cast(import, levels, type));
}

void emit_resize(Import& import, const Options& options, const std::vector<Value*>& inputs) {
  using enum DType;
  check_type(inputs[kScales], {f32}, "the scales");
  if (options.mode != Mode::nearest) {
    check_type(inputs[kData], {f32, f16, f64, u8, s8, u16, s16, u32, s32}, "an interpolated input");
    const DType type = inputs[kData]->type.dtype;
    if (!is_float(type) && !is_8_bit(type)) return emit_wide_integers(import, options, inputs);
    return import.emit(import.make<BlendingResize>(options), inputs);
  }
  const bool fills = options.mapping == Mapping::tf_crop_and_resize;
  import.emit(fills ? import.make<Resize>(options) : import.make<CopyingResize>(options), inputs);
}

Options read_options(Attributes& attributes) {
  const std::optional<Ints> axes = attributes.find<Ints>("axes");
  return {read_enum<Mode>(attributes, "mode", {"nearest", "linear", "cubic"}),
          read_enum<Mapping>(
              attributes, "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          read_enum<Rounding>(attributes, "nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          read_enum<AspectPolicy>(attributes, "keep_aspect_ratio_policy",
                                  {"stretch", "not_larger", "not_smaller"}),
          axes ? std::optional(ops::vector_tensor(*axes)) : std::nullopt,
          attributes.flag("antialias"),
          attributes.flag("exclude_outside"),
          attributes.real("cubic_coeff_a", -0.75F),
          attributes.real("extrapolation_value", 0)};
}

}  // namespace

void import_upsample(Import& import) {
  Attributes& attributes = import.attributes;
  Value* scales =
      import.opset() >= 9
          ? import.input(1)
          : import.constant(ops::vector_tensor(attributes.get<std::vector<float>>("scales")));
  emit_resize(import, {read_enum<Mode>(attributes, "mode", {"nearest", "linear"})},
              {import.input(kData), nullptr, scales});
}

void import_resize(Import& import) {
  if (import.opset() < 11) return import_upsample(import);
  const Options options = read_options(import.attributes);
  Value* region = import.optional_input(kRegion);
  check_index_type(import.optional_input(kSizes), "the sizes");
  emit_resize(
      import, options,
      {import.input(kData), options.mapping == Mapping::tf_crop_and_resize ? region : nullptr,
       import.optional_input(kScales), import.optional_input(kSizes)});
}

}  // namespace lowbit::nodes
