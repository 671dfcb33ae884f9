// The normalisations that take their statistics from the input.
#include <algorithm>

#include "graph/line_wise.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::nodes {
namespace {

class Normalization final : public Op, public AbsorbsChannelMap, public LineWise {
 public:
  explicit Normalization(ops::NormalizationSpec spec) : spec_(std::move(spec)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_floats(node.input(0), "the input");
    const TensorType& input = node.input_type(0);
    if (!spec_.writes_statistics) return {input};
    TensorType statistics{DType::f32};
    if (input.shape) statistics.shape = statistics_shape(*input.shape);
    return {input, statistics, statistics};
  }

  size_t mixed_axes(size_t rank) const override { return rank - normalize_axis(spec_.axis, rank); }

  bool absorb_channel_map(const Node& node, const ChannelMap& map) override {
    const TensorType& type = node.input_type(0);
    const int64_t channels = type.dimension(-1);
    if (spec_.writes_statistics || spec_.groups != 1 || type.dtype == DType::f64 ||
        static_cast<int64_t>(map.size()) != channels || !fits(map, channels)) {
      return false;
    }
    const std::optional<ChannelMap> all = merged(map_, map);
    if (!all) return false;
    map_ = *all;
    const ops::ChannelConstants constants = map_.completed();
    spec_.scale = constants.scale;
    spec_.shift = constants.shift;
    return true;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    ops::NormalizationSpec spec = spec_;
    spec.type = node.input_type(0).dtype;
    Binder binder = binder_of(ops::prepare_normalization(std::move(spec)), kFirstOperand);
    if (!spec_.writes_statistics) return binder;
    return [this, binder](std::span<const Shape> shapes) {
      Binding binding = binder(shapes);
      binding.further_shapes.assign(2, statistics_shape(shapes[0]));
      return binding;
    };
  }

 private:
  Shape statistics_shape(Shape shape) const {
    const auto axis = static_cast<ptrdiff_t>(normalize_axis(spec_.axis, shape.size()));
    std::fill(shape.begin() + axis, shape.end(), 1);
    return shape;
  }

  ops::NormalizationSpec spec_;
  ChannelMap map_;  // It never has an offset.
};

}  // namespace

NewOp normalization_op(ops::NormalizationSpec spec) {
  const char* label = spec.centers ? "LayerNormalization" : "RMSNormalization";
  return {label, std::make_unique<Normalization>(std::move(spec))};
}

Value* scale_and_shift(Builder& g, Value* normalized, Value* scale, Value* shift) {
  using enum ops::BinaryFunction;
  check_floats(scale, "the scale");
  Value* value = cast(g, normalized, scale->type.dtype);
  value = apply_fitting(g, multiply, value, scale, "the scale");
  return apply_fitting(g, add, value, shift, "the bias");
}

}  // namespace lowbit::nodes
