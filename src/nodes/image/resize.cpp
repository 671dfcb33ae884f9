// The Resize node. It works out where each output index lies on the input, and then either copies
// the nearest element or interpolates.
#include <algorithm>
#include <cmath>

#include "base/float_mode.h"
#include "base/memory_account.h"
#include "nodes/image/image.h"
#include "nodes/shaping.h"
#include "ops/copy/remap.h"
#include "ops/image/interpolation.h"

namespace lowbit::nodes {
namespace {

enum Input : size_t { kData, kRegion, kScales, kSizes };

// The position is rounded to f32 first, to cancel the error of a scale such as 1/3 stored in f32.
int64_t nearest_index(const ResizeOptions& options, const ResizedAxis& axis, int64_t index) {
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
  explicit Resize(ResizeOptions options) : options_(std::move(options)) {}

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
        options_.mode == ResizeMode::cubic,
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
    if (options_.mode == ResizeMode::nearest || element_count(output) == 0) {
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

  ResizeOptions options_;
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

}  // namespace

NewOp resize_op(const ResizeOptions& options) {
  if (options.mode != ResizeMode::nearest) return make_op<BlendingResize>(options);
  const bool fills = options.mapping == Mapping::tf_crop_and_resize;
  return fills ? make_op<Resize>(options) : make_op<CopyingResize>(options);
}

}  // namespace lowbit::nodes
