// The node for elementwise functions of two inputs, and Where. With a constant operand, arithmetic
// can also describe itself as a per-channel scale or shift, which passes fuse into its producer.
#include <algorithm>
#include <array>

#include "graph/function.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::nodes {
namespace {

using ops::BinaryFunction;

// The map that multiplies input `x` by the other one, if that is a constant which varies along one
// axis at most and does not enlarge it.
std::optional<ChannelMap> scaling_of(const Node& node, size_t x) {
  const Tensor* constant = node.constant(1 - x);
  const TensorType& type = node.input_type(x);
  if (!constant || constant->shape().size() > (type.shape ? type.shape->size() : 0)) return {};
  const Shape& shape = constant->shape();
  const auto axis = std::find(shape.rbegin(), shape.rend(), constant->size());
  const ptrdiff_t trailing = constant->size() == 1 ? 0 : axis - shape.rbegin();
  if (constant->size() != 1 && (axis == shape.rend() || *axis != type.dimension(-1 - trailing))) {
    return {};
  }
  return ChannelMap{
      {.scale = ops::elements_as<float>(*constant)}, x, static_cast<size_t>(trailing)};
}

struct FitRule {
  const char* role;
  Fit fit;

  /// Throws if the shapes cannot fit, and tells whether they certainly do.
  bool check(const std::optional<Shape>& a, const std::optional<Shape>& b) const {
    if (!a || !b) return false;
    const auto require_fit = [&](bool holds) {
      require(holds, role, " has shape ", *b, ", but must ",
              fit == Fit::exact ? "have the shape " : "broadcast to ", *a);
    };
    require_fit(fit == Fit::exact ? b->size() == a->size() : b->size() <= a->size());
    bool is_certain = true;
    for (auto x = a->rbegin(), y = b->rbegin(); y != b->rend(); ++x, ++y) {
      if (*y == 1 && fit == Fit::within) continue;
      const bool is_known = *x != kUnknown && *y != kUnknown;
      require_fit(!is_known || *x == *y);
      is_certain &= is_known;
    }
    return is_certain;
  }
};

class Binary final : public Op,
                     public AnyLayout,
                     public HasIntegerForm,
                     public AbsorbsClamp,
                     public MapsChannels,
                     public JoinsExpressions,
                     public Elementwise,
                     public Computes {
 public:
  Binary(BinaryFunction function, std::optional<FitRule> rule) : function_(function), rule_(rule) {}

  bool has_unchecked_fit(const Node& node) const {
    return rule_ && !rule_->check(node.input_type(0).shape, node.input_type(1).shape);
  }

  std::vector<TensorType> infer(const Node& node) const override {
    if (function_ != BinaryFunction::power) {
      check_same_type(node.input(0), node.input(1), rule_ ? rule_->role : "the second input");
    }
    const TensorType& a = node.input_type(0);
    if (rule_) rule_->check(a.shape, node.input_type(1).shape);
    return {{ops::is_comparison(function_) ? DType::boolean : a.dtype,
             broadcast_known(a.shape, node.input_type(1).shape)}};
  }

  size_t layout_inputs(const Node& /*node*/) const override { return 2; }
  size_t encoded_inputs(const Node& /*node*/) const override { return 2; }

  bool adopt_integers(Graph& /*graph*/, Node& /*node*/) override { return is_linear(); }

  Function function(const Node& node) const override {
    constexpr std::array kArithmetic = {Function::add, Function::subtract, Function::multiply,
                                        Function::divide};
    if (!is_unbounded(bounds_)) return Function::other;
    if (ops::is_arithmetic(function_)) return kArithmetic[static_cast<size_t>(function_)];
    if (function_ == BinaryFunction::unordered && node.input(0) == node.input(1))
      return Function::is_nan;
    if (function_ == BinaryFunction::maximum) return Function::maximum;
    return function_ == BinaryFunction::power ? Function::power : Function::other;
  }

  bool absorb_clamp(const Node& /*node*/, ops::Bounds bounds) override {
    if (!ops::is_arithmetic(function_)) return false;
    bounds_ = compose(bounds_, bounds);
    return true;
  }

  std::optional<ops::Bounds> sum_bounds() const {
    return function_ == BinaryFunction::add ? std::optional(bounds_) : std::nullopt;
  }

  // Division is left out: multiplying by the reciprocal rounds differently.
  std::optional<ChannelMap> channel_map(const Node& node) const override {
    if (!is_linear() || !is_unbounded(bounds_) || node.output().type.dtype != DType::f32) {
      return {};
    }
    const size_t x = node.constant(1) ? 0 : 1;
    std::optional<ChannelMap> map = scaling_of(node, x);
    if (!map || function_ == BinaryFunction::multiply) return map;
    std::swap(map->offset, map->scale);
    if (function_ == BinaryFunction::add) return map;
    if (x == 0) {
      for (float& offset : map->offset) offset = -offset;
    } else {
      std::swap(map->offset, map->shift);
      map->scale.assign(map->size(), -1);
    }
    return map;
  }

  bool can_join(const Node& node) const override {
    return !has_unchecked_fit(node) && (ops::suits_expression(function_) || power_of(node));
  }

  Expression::Term join(const Node& node, const Terms& terms,
                        Expression& expression) const override {
    if (const auto power = power_of(node))
      return expression.add({ops::UnaryFormula{*power}, terms(0)});
    return expression.clamped(expression.add({function_, terms(0), terms(1)}), bounds_);
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    Binder binder = prepare_broadcasting(node);
    if (!has_unchecked_fit(node)) return binder;
    return [this, binder](std::span<const Shape> shapes) {
      rule_->check(shapes[0], shapes[1]);
      return binder(shapes);
    };
  }

 private:
  bool is_linear() const { return function_ < BinaryFunction::divide; }

  std::optional<ops::UnaryFunction> power_of(const Node& node) const {
    const Tensor* exponent = node.constant(1);
    if (function_ != BinaryFunction::power || !exponent || exponent->size() != 1 ||
        node.input_type(0).shape != node.output().type.shape) {
      return {};
    }
    return ops::power_function(exponent->item());
  }

  Binder prepare_broadcasting(const Node& node) const {
    constexpr uint32_t kEitherInput = kFirstOperand | kSecondOperand;
    if (node.output_encoding) {
      const ops::QuantizedBinarySpec spec = {node.reads(0), node.reads(1), node.writes(), bounds_,
                                             function_ == BinaryFunction::subtract};
      return binder_of(function_ == BinaryFunction::multiply ? ops::prepare_quantized_multiply(spec)
                                                             : prepare_add(spec),
                       kEitherInput);
    }
    return binder_of(
        ops::prepare_binary({function_, node.reads(0).type, bounds_, node.reads(1).type}),
        kEitherInput);
  }

  BinaryFunction function_;
  std::optional<FitRule> rule_;
  ops::Bounds bounds_;
};

NewOp binary_op(BinaryFunction function, std::optional<FitRule> rule = {}) {
  constexpr std::array kLabels = {"Add", "Sub", "Mul", "Div"};
  return {ops::is_arithmetic(function) ? kLabels[static_cast<size_t>(function)] : "",
          std::make_unique<Binary>(function, rule)};
}

class Where final : public Op, public AnyLayout, public Elementwise, public Computes {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::boolean}, "the condition");
    check_same_type(node.input(1), node.input(2), "the third input");
    const TensorType& a = node.input_type(1);
    return {{a.dtype, broadcast_known(node.input_type(0).shape,
                                      broadcast_known(a.shape, node.input_type(2).shape))}};
  }

  size_t layout_inputs(const Node& /*node*/) const override { return 3; }
  Function function(const Node& /*node*/) const override { return Function::where; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    constexpr uint32_t kEitherChoice = 0b110;
    return binder_of(ops::prepare_select(node.writes().type), kEitherChoice);
  }
};

}  // namespace

Value* apply(Builder& g, BinaryFunction function, Value* a, Value* b) {
  return g.add(binary_op(function), {a, b});
}

Value* apply_fitting(Builder& g, BinaryFunction function, Value* a, Value* b, const char* role,
                     Fit fit) {
  return b ? g.add(binary_op(function, FitRule{role, fit}), {a, b}) : a;
}

bool has_unchecked_fit(const Node& node) {
  const auto* binary = op_as<Binary>(&node);
  return binary && binary->has_unchecked_fit(node);
}

std::unique_ptr<ops::Prepared> prepare_add(const ops::QuantizedBinarySpec& spec) {
  if (is_8_bit(spec.output.type)) return ops::prepare_quantized_add(spec);
  return ops::prepare_binary({BinaryFunction::add, spec.output.type, spec.bounds});
}

Value* where(Builder& g, Value* condition, Value* if_true, Value* if_false) {
  return g.add(make_op<Where>(), {condition, if_true, if_false});
}

std::optional<ops::Bounds> sum_bounds(const Node& node) {
  const auto* binary = op_as<Binary>(&node);
  return binary ? binary->sum_bounds() : std::nullopt;
}

}  // namespace lowbit::nodes
