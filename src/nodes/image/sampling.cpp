#include "ops/image/sampling.h"
#include "nodes/image/image.h"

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

}  // namespace

NewOp grid_sample_op(const ops::GridSampleSpec& spec) {
  return make_op<Sampler>([spec](DType type, std::span<const Shape> shapes) {
    return ops::grid_sample_step(type, spec, shapes[0], shapes[1]);
  });
}

NewOp roi_align_op(const ops::RoiAlignSpec& spec) {
  const auto make_step = [spec](DType type, std::span<const Shape> shapes) {
    return ops::roi_align_step(type, spec, shapes);
  };
  return make_op<Sampler>(make_step, spec.bins);
}

NewOp max_roi_pool_op(const ops::RegionBins& bins) {
  const auto make_step = [bins](DType type, std::span<const Shape> shapes) {
    return ops::max_roi_pool_step(type, bins, shapes);
  };
  return make_op<Sampler>(make_step, bins);
}

}  // namespace lowbit::nodes
