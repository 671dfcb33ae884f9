// GridSample, RoiAlign and MaxRoiPool, channels-last and in f32 or f64.
#include "ops/image/sampling.h"

#include "nodes/cast.h"
#include "nodes/shaping.h"
#include "nodes/transpose.h"

namespace lowbit::nodes {
namespace {

using StepMaker = std::function<ops::Step(DType, std::span<const Shape>)>;

class Sampler final : public Op {
 public:
  /// Without `bins`, the second input is a grid.
  explicit Sampler(StepMaker make_step, std::optional<ops::RegionBins> bins = {})
      : make_step_(std::move(make_step)), bins_(bins) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& places = node.input_type(1);
    std::optional<Shape> shape = places.shape;
    if (bins_) shape = {places.dimension(0), bins_->height, bins_->width, kUnknown};
    if (shape && !shape->empty()) shape->back() = node.input_type(0).dimension(-1);
    return {{node.input_type(0).dtype, shape}};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{make_step_(type, shapes)};
    };
  }

 private:
  StepMaker make_step_;
  std::optional<ops::RegionBins> bins_;
};

void emit_sampler(Import& import, NewOp op, Value* batch_indices = nullptr) {
  Value* image = import.input(0);
  check_floats(image, "the input");
  check_floats(import.input(1), "the coordinates");
  const DType type = computed_as(image->type.dtype);
  Value* result = import.add(std::move(op), {cast(import, to_channels_last(import, image), type),
                                             cast(import, import.input(1), type), batch_indices});
  import.set_output(0, to_channels_first(import, cast(import, result, image->type.dtype)));
}

ops::RegionBins read_bins(Attributes& attributes, const Ints& sizes) {
  require(sizes.size() == 2 && sizes[0] > 0 && sizes[1] > 0, "the output's height and width are ",
          sizes, ", but must be two positive sizes");
  return {sizes[0], sizes[1], attributes.real("spatial_scale", 1)};
}

}  // namespace

void import_grid_sample(Import& import) {
  using Spec = ops::GridSampleSpec;
  Attributes& attributes = import.attributes;
  const bool is_old = import.opset() < 20;
  const Spec spec{
      read_enum<Spec::Filter>(
          attributes, "mode",
          {is_old ? "bilinear" : "linear", "nearest", is_old ? "bicubic" : "cubic"}),
      read_enum<Spec::Outside>(attributes, "padding_mode", {"zeros", "border", "reflection"}),
      attributes.flag("align_corners")};
  emit_sampler(import, import.make<Sampler>([spec](DType type, std::span<const Shape> shapes) {
    return ops::grid_sample_step(type, spec, shapes[0], shapes[1]);
  }));
}

void import_roi_align(Import& import) {
  Attributes& attributes = import.attributes;
  const ops::RoiAlignSpec spec{
      read_bins(attributes,
                {attributes.integer("output_height", 1), attributes.integer("output_width", 1)}),
      attributes.integer("sampling_ratio", 0), read_choice(attributes, "mode", {"avg", "max"}) == 1,
      import.opset() >= 16 && read_choice(attributes, "coordinate_transformation_mode",
                                          {"half_pixel", "output_half_pixel"}) == 0};
  check_type(import.input(2), {DType::s64}, "the batch indices");
  const auto make_step = [spec](DType type, std::span<const Shape> shapes) {
    return ops::roi_align_step(type, spec, shapes);
  };
  emit_sampler(import, import.make<Sampler>(make_step, spec.bins), import.input(2));
}

void import_max_roi_pool(Import& import) {
  const ops::RegionBins bins =
      read_bins(import.attributes, import.attributes.get<Ints>("pooled_shape"));
  const auto make_step = [bins](DType type, std::span<const Shape> shapes) {
    return ops::max_roi_pool_step(type, bins, shapes);
  };
  emit_sampler(import, import.make<Sampler>(make_step, bins));
}

}  // namespace lowbit::nodes
