// Clip, and Relu as a Clip.
#include <algorithm>
#include <cmath>

#include "nodes/elementwise/elementwise.h"
#include "ops/chain.h"
#include "ops/elementwise/clip.h"
#include "ops/quantize/quantize.h"

namespace lowbit::nodes {
namespace {

enum Input : size_t { kData, kMin, kMax };

class Clip final : public ParameterizedOp,
                   public AnyLayout,
                   public HasIntegerForm,
                   public JoinsExpressions {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    check_same_type(node.input(kData), node.input(kMin), "the minimum");
    check_same_type(node.input(kData), node.input(kMax), "the maximum");
    return {node.input_type(kData)};
  }

  std::optional<ops::Bounds> bounds(const Node& node) const {
    const std::optional<Values> values = constant_values(node);
    if (!values || (!node.output_encoding && node.output().type.dtype != DType::f32)) return {};
    return bounds_of(*values);
  }

  bool adopt_integers(Graph& /*graph*/, Node& node) override { return bounds(node).has_value(); }

  bool can_join(const Node& node) const override { return bounds(node).has_value(); }

  Expression::Term join(const Node& node, const Terms& terms,
                        Expression& expression) const override {
    return expression.add({bounds(node).value(), terms(kData)});
  }

  Binder prepare(const Node& node, const Values& values) const override {
    if (!node.output_encoding) {
      const auto limit = [&](size_t input) {
        return values[input] ? std::optional(values[input]->clone()) : std::nullopt;
      };
      return binder_of(ops::prepare_clip({node.writes().type, limit(kMin), limit(kMax)}),
                       kFirstOperand);
    }
    const Encoding from = node.reads(kData);
    const Encoding to = node.writes();
    const std::shared_ptr clip = ops::prepare_clip(to, bounds_of(values).value());
    if (from == to) return binder_of(clip, kFirstOperand);
    // Quantizing keeps order, so the clamp can as well come after it.
    const std::shared_ptr requantize =
        ops::prepare_requantize({from.type, to.type, ops::params_of(from), ops::params_of(to)});
    return [=](std::span<const Shape> shapes) {
      return Binding{
          ops::chain_steps(requantize->reshape(shapes), 1, to.type, clip->reshape(shapes))};
    };
  }

 private:
  static std::optional<ops::Bounds> bounds_of(const Values& values) {
    ops::Bounds bounds;
    if (values[kMin]) bounds.min = static_cast<float>(values[kMin]->item());
    if (values[kMax]) bounds.max = static_cast<float>(values[kMax]->item());
    if (std::isnan(bounds.min) || std::isnan(bounds.max)) return {};
    return ops::Bounds{std::min(bounds.min, bounds.max), bounds.max};
  }
};

}  // namespace

NewOp clip_op() { return make_op<Clip>(); }

std::optional<ops::Bounds> clamp_bounds(const Node& node) {
  const auto* clip = op_as<Clip>(&node);
  return clip ? clip->bounds(node) : std::nullopt;
}

}  // namespace lowbit::nodes
