#include "nodes/channel_affine.h"

#include <cmath>

#include "nodes/checks.h"
#include "nodes/transpose.h"
#include "ops/plane_affine.h"

namespace lowbit::nodes {
namespace {

Binder prepare_map(const ChannelMap& map, DType type, ops::Bounds bounds) {
  const ChannelAffineOptions options{type, bounds.min, bounds.max};
  if (map.trailing_axes > 0) {
    return binder_of(ops::prepare_plane_affine(map.scale, map.shift, map.trailing_axes, options),
                     kFirstOperand);
  }
  return binder_of(ops::prepare_channel_affine(ops::vector_tensor(map.scale),
                                               ops::vector_tensor(map.shift), options),
                   kFirstOperand);
}

class ChannelAffine final : public Op, public AbsorbsChannelMap, public AbsorbsClamp {
 public:
  explicit ChannelAffine(ChannelMap map) : map_(std::move(map)) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  bool absorb_channel_map(const Node& /*node*/, const ChannelMap& map) override {
    if (!is_unbounded(bounds_) || !fits(map, std::ssize(map_.scale), map_.trailing_axes))
      return false;
    map_ = compose(map_, map);
    return true;
  }

  bool absorb_clamp(const Node& /*node*/, ops::Bounds bounds) override {
    bounds_ = compose(bounds_, bounds);
    return true;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return prepare_map(map_, node.writes().type, bounds_);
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

  Binder prepare(const Node& node, const Values& values) const override {
    return prepare_map(map_of(values), node.writes().type, {});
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
    ChannelMap map{kData};
    for (size_t c = 0; c < scale.size(); ++c) {
      const double factor = scale[c] / std::sqrt(variance[c] + epsilon_);
      map.scale.push_back(static_cast<float>(factor));
      map.shift.push_back(static_cast<float>(bias[c] - mean[c] * factor));
    }
    return map;
  }

  float epsilon_;
};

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
  if (!attributes.flag("spatial", true)) fail(ErrorCode::unsupported, "spatial=0 is not supported");
  Value* result = import.add(import.make<BatchNormalization>(attributes.real("epsilon", 1e-5F)),
                             {to_channels_last(import, import.input(0)), import.input(1),
                              import.input(2), import.input(3), import.input(4)});
  import.set_output(0, to_channels_first(import, result));
}

}  // namespace lowbit::nodes
