// What convolutions and matrix products share, whatever the form of their weights: the
// inputs, the lowering to integers, and all that can be fused into the output stage.
#pragma once

#include "nodes/elementwise/expression.h"
#include "nodes/quantize/quantize.h"
#include "ops/conv/convolution.h"

namespace lowbit::nodes {

class Product : public Op,
                public HasIntegerForm,
                public AbsorbsClamp,
                public AbsorbsChannelMap,
                public AbsorbsAddend,
                public AbsorbsActivation {
 public:
  /// All but the first two are optional. Each zero point follows its scale.
  enum Input : size_t {
    kData,
    kWeights,
    kBias,
    kDataScale,
    kDataZeroPoint,
    kWeightScale,
    kWeightZeroPoint,
    kOutputScale,
    kOutputZeroPoint,
    kSideValues,  ///< For `ops::InputScale::each_row`.
    kSideWeights,
    kResidual,
    kInputCount,
  };

  /// `weight_factor` multiplies the scales of integer weights.
  explicit Product(DType output, float weight_factor = 1)
      : output_(output), weight_factor_(weight_factor) {}

  std::vector<TensorType> infer(const Node& node) const override;
  Need need(const Node& node, size_t input) const override;
  bool takes_half_weights(const Node& /*node*/, size_t input) const override {
    return input == kWeights;
  }
  void simplify(Node& node) override;
  Binder prepare(const Node& node, const Values& values) const override;

  size_t encoded_inputs(const Node& node) const override;
  bool can_write_floats() const override { return true; }
  bool adopt_integers(Graph& graph, Node& node) override;
  bool absorb_clamp(const Node& node, ops::Bounds bounds) override;
  bool absorb_channel_map(const Node& node, const ChannelMap& map) override;
  bool absorb_bias(Node& node, Value& bias) override;
  bool absorb_residual(Node& node, const Node& sum, size_t addend, ops::Bounds bounds) override;
  bool absorb_activation(const Node& node, const Expression& activation) override;

 protected:
  /// False if the weights are read in each run like the data. Nothing is fused into such a node.
  virtual bool packs_weights(const Node& /*node*/) const { return true; }
  /// How many leading axes of the data hold independent items.
  virtual size_t batch_axes(size_t /*rank*/) const { return 1; }
  /// The axis of the weights that becomes the output's last.
  virtual size_t channel_axis() const = 0;
  virtual std::optional<Shape> output_shape(const TensorType& data,
                                            const TensorType& weights) const = 0;
  virtual std::unique_ptr<ops::PreparedProduct> pack(const Values& values,
                                                     ops::ProductSpec spec) const = 0;

  /// The size of the output's last axis, or `kUnknown`.
  virtual int64_t channels_of(const TensorType& weights) const;
  int64_t channels(const Node& node) const { return channels_of(node.input_type(kWeights)); }
  bool has_fusions() const {
    return map_ || residual_ || !activation_.empty() || !is_unbounded(bounds_);
  }
  /// The one encoding of the data, the weights or the output: whichever `scale` belongs to.
  static Encoding encoding(const Node& node, const Values& values, Input scale);
  /// Only the weights' scales may be negative. Makes the other two positive, and returns the sign
  /// that the weights' then take.
  static float take_sign(Encoding& data, Encoding& output);

 private:
  bool has_late_zero_point(const Node& node) const;
  bool is_open_to_fusion(const Node& node) const;
  ops::ProductSpec spec_of(const Node& node, const Values& values, int64_t channels) const;

  struct FusedResidual {
    Encoding product;
    ops::Bounds bounds;
  };

  DType output_;
  float weight_factor_;
  // What follows the product, in this order.
  std::optional<ChannelMap> map_;
  ops::Bounds bounds_;
  std::optional<FusedResidual> residual_;
  Expression activation_;
};

/// Equal in shape where both are known, and not bound to broadcast where one is.
bool may_be_equal(const TensorType& a, const TensorType& b);
/// Whether `vector` has one value, or one for each channel, and adds no axes to `output`.
bool is_channel_vector(const TensorType& vector, const TensorType& output, int64_t channels);

}  // namespace lowbit::nodes
