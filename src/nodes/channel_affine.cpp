#include "nodes/channel_affine.h"

#include <cmath>

#include "nodes/binary.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/formula.h"
#include "nodes/transpose.h"
#include "ops/elementwise/plane_affine.h"

namespace lowbit::nodes {
namespace {

Binder prepare_map(const ChannelMap& map, ops::Bounds bounds) {
  return binder_of(map.trailing_axes > 0 ? ops::prepare_plane_steps(map, map.trailing_axes, bounds)
                                         : ops::prepare_channel_steps(map, bounds),
                   kFirstOperand);
}

class ChannelAffine final : public Op, public AbsorbsChannelMap, public AbsorbsClamp {
 public:
  explicit ChannelAffine(ChannelMap map) : map_(std::move(map)) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  bool absorb_channel_map(const Node& /*node*/, const ChannelMap& map) override {
    if (!is_unbounded(bounds_) || !fits(map, static_cast<int64_t>(map_.size()), map_.trailing_axes))
      return false;
    std::optional<ChannelMap> both = merged(map_, map);
    if (!both) return false;
    map_ = *std::move(both);
    return true;
  }

  bool absorb_clamp(const Node& /*node*/, ops::Bounds bounds) override {
    bounds_ = compose(bounds_, bounds);
    return true;
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return prepare_map(map_, bounds_);
  }

 private:
  ChannelMap map_;
  ops::Bounds bounds_;
};

class BatchNormalization final : public ParameterizedOp, public MapsChannels {
 public:
  enum Input : size_t { kData, kScale, kBias, kMean, kVariance };

  explicit BatchNormalization(float epsilon) : epsilon_(epsilon) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(kData), {DType::f32, DType::f16}, "the input");
    return {node.input_type(kData)};
  }

  std::optional<ChannelMap> channel_map(const Node& node) const override {
    const std::optional<Values> values = constant_values(node);
    if (!values || (*values)[kScale]->size() != node.input_type(kData).dimension(-1)) return {};
    return map_of(*values);
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    return prepare_map(map_of(values), {});
  }

 private:
  ChannelMap map_of(const Values& values) const {
    const auto read = [&](size_t input) {
      require(values[input]->rank() == 1 && values[input]->shape() == values[kScale]->shape(),
              "the scale, bias, mean and variance must be vectors of one length, but input ", input,
              " has shape ", values[input]->shape());
      return ops::elements_as<double>(*values[input]);
    };
    const std::vector<double> scale = read(kScale);
    const std::vector<double> bias = read(kBias);
    const std::vector<double> mean = read(kMean);
    const std::vector<double> variance = read(kVariance);
    ChannelMap map{.input = kData, .is_normalization = true};
    for (size_t c = 0; c < scale.size(); ++c) {
      map.offset.push_back(static_cast<float>(-mean[c]));
      map.scale.push_back(static_cast<float>(scale[c] / std::sqrt(variance[c] + epsilon_)));
      map.shift.push_back(static_cast<float>(bias[c]));
    }
    return map;
  }

  float epsilon_;
};

// The statistics are broadcast against the last axes of `data`.
Value* normalize_by_formula(Import& import, Value* data, float epsilon, bool is_spatial) {
  using enum ops::BinaryFunction;
  const Formula f(import);
  check_floats(data, "the input");
  const DType type = computed_as(data->type.dtype);
  const auto input = [&](size_t index) {
    Value* values = cast(import, import.input(index), type);
    return is_spatial ? f.flat(values) : values;
  };
  Value* x = cast(import, data, type);
  Value* deviation = f("Sqrt", {f("Add", {input(4), f.scalar(x, epsilon)})});
  x = apply_fitting(import, subtract, x, input(3), "the mean");
  x = apply_fitting(import, multiply, x, f("Div", {input(1), deviation}), "the scale or variance");
  return cast(import, apply_fitting(import, add, x, input(2), "the bias"), data->type.dtype);
}

}  // namespace

std::unique_ptr<Op> channel_affine_op(ChannelMap map) {
  return std::make_unique<ChannelAffine>(std::move(map));
}

void import_batch_normalization(Import& import) {
  Attributes& attributes = import.attributes;
  attributes.ignore("momentum");
  if (attributes.flag("training_mode")) {
    fail(ErrorCode::unsupported, "training mode is not supported");
  }
  const float epsilon = attributes.real("epsilon", 1e-5F);
  if (!attributes.flag("spatial", true)) {
    return import.set_output(0, normalize_by_formula(import, import.input(0), epsilon, false));
  }
  Value* data = to_channels_last(import, import.input(0));
  Value* result =
      data->type.dtype == DType::f64
          ? normalize_by_formula(import, data, epsilon, true)
          : import.add(import.make<BatchNormalization>(epsilon),
                       {data, import.input(1), import.input(2), import.input(3), import.input(4)});
  import.set_output(0, to_channels_first(import, result));
}

}  // namespace lowbit::nodes
