// A scale and a shift for each channel: as the node that passes make of such arithmetic, and as
// BatchNormalization.
#include <cmath>

#include "nodes/elementwise/elementwise.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/plane_affine.h"

namespace lowbit::nodes {
namespace {

constexpr size_t kLeastChannelsToJoin = 8;

Binder prepare_map(const ChannelMap& map, ops::Bounds bounds) {
  return binder_of(map.trailing_axes > 0 ? ops::prepare_plane_affine(map, map.trailing_axes, bounds)
                                         : ops::prepare_unfused_channel_affine(map, bounds),
                   kFirstOperand);
}

class ChannelAffine final : public Op,
                            public AbsorbsChannelMap,
                            public AbsorbsClamp,
                            public JoinsExpressions {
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

  // Its own kernel fills whole vectors even from a few channels.
  bool can_join(const Node& /*node*/) const override {
    return map_.trailing_axes == 0 && map_.size() >= kLeastChannelsToJoin;
  }

  Expression::Term join(const Node& /*node*/, const Terms& terms,
                        Expression& expression) const override {
    using enum ops::BinaryFunction;
    Expression::Term x = terms(0);
    for (const auto& [list, function] :
         {std::pair(&map_.offset, add), {&map_.scale, multiply}, {&map_.shift, add}}) {
      if (list->empty()) continue;
      x = expression.add({function, x, expression.add_constant(ops::vector_tensor(*list))});
    }
    return expression.clamped(x, bounds_);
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
    check_type(node.input(kData), {DType::f32}, "the input");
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
    ChannelMap map{.input = kData};
    for (size_t c = 0; c < scale.size(); ++c) {
      map.offset.push_back(static_cast<float>(-mean[c]));
      map.scale.push_back(static_cast<float>(scale[c] / std::sqrt(variance[c] + epsilon_)));
      map.shift.push_back(static_cast<float>(bias[c]));
    }
    return map;
  }

  float epsilon_;
};

}  // namespace

std::unique_ptr<Op> channel_affine_op(ChannelMap map) {
  return std::make_unique<ChannelAffine>(std::move(map));
}

NewOp batch_normalization_op(float epsilon) { return make_op<BatchNormalization>(epsilon); }

}  // namespace lowbit::nodes
