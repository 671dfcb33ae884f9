// The attention node, and the functions that build attention over heads from it.
#include "nodes/attention/attention.h"

#include "graph/equivalence.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "ops/fallback/attention.h"

namespace lowbit::nodes {
namespace {

// The one order that does `first` and then `second`, of which one may be empty.
AxisOrder chained(const AxisOrder& first, AxisOrder second) {
  if (second.empty()) return first;
  if (first.empty()) return second;
  for (int& axis : second) axis = first[static_cast<size_t>(axis)];
  return second;
}

bool keeps_last_axis(const AxisOrder& order, size_t places_from_end = 1) {
  return order.size() >= 2 && order[order.size() - places_from_end] == std::ssize(order) - 1;
}

class Attention final : public Op, public Comparable {
 public:
  Attention(ops::AttentionSpec spec, std::vector<bool> divides)
      : spec_(std::move(spec)), divides_(std::move(divides)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    std::optional<Shape> shape = operand_shape(node, 0);
    for (size_t i = 1; !spec_.has_heads && i < 3 + spec_.masks.size(); ++i) {
      std::optional<Shape> other = operand_shape(node, i);
      if (other && i < 3) other->end()[-2] = 1;
      if (other && !other->empty()) other->back() = 1;
      shape = broadcast_known(shape, other);
    }
    const DType type = node.input_type(0).dtype;
    if (!shape) return {{type}};
    const TensorType values{type, operand_shape(node, 2)};
    shape->back() = values.dimension(spec_.result == ops::AttentionResult::values ? -1 : -2);
    if (!spec_.output_order.empty()) shape = permuted(*shape, spec_.output_order);
    return {{type, shape}};
  }

  Need need(const Node& node, size_t input) const override {
    return input + divides_.size() < node.input_count() ? Need::data : Need::value;
  }

  bool absorb_input_order(size_t input, const AxisOrder& order) {
    if (input >= spec_.input_orders.size()) return false;
    const AxisOrder whole = chained(order, spec_.input_orders[input]);
    if (!keeps_last_axis(whole) && (input != 1 || !keeps_last_axis(whole, 2))) return false;
    spec_.input_orders[input] = whole;
    return true;
  }

  bool absorb_output_order(const AxisOrder& order) {
    if (!keeps_last_axis(order)) return false;
    spec_.output_order = chained(spec_.output_order, order);
    return true;
  }

  bool equals(const Op& other) const override {
    const auto& that = static_cast<const Attention&>(other);
    return spec_ == that.spec_ && divides_ == that.divides_;
  }

  ops::AttentionSpec scaled_spec(const Node& node, const Values& values) const {
    ops::AttentionSpec spec = spec_;
    for (size_t i = 0; i < divides_.size(); ++i) {
      const double factor = values[node.input_count() - divides_.size() + i]->item();
      spec.scale = static_cast<float>(divides_[i] ? *spec.scale / factor : *spec.scale * factor);
    }
    return spec;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    ops::AttentionSpec spec = scaled_spec(node, values);
    if (node.writes().type == DType::f32) return binder_of(ops::prepare_attention(std::move(spec)));
    return [spec](std::span<const Shape> shapes) {
      return Binding{ops::fallback_attention_step(spec, shapes)};
    };
  }

 private:
  std::optional<Shape> operand_shape(const Node& node, size_t input) const {
    const std::optional<Shape>& shape = node.input_type(input).shape;
    if (!shape || input >= 3) return shape;
    require(shape->size() >= 2, "an input has shape ", *shape, ", but needs two axes");
    const AxisOrder& order = spec_.input_orders[input];
    return order.empty() ? *shape : permuted(*shape, order);
  }

  ops::AttentionSpec spec_;
  std::vector<bool> divides_;
};

}  // namespace

NewOp attention_op(ops::AttentionSpec spec, std::vector<bool> divides) {
  return {"Attention", std::make_unique<Attention>(std::move(spec), std::move(divides))};
}

bool is_attention(const Node* node) { return op_as<Attention>(node) != nullptr; }

ops::AttentionSpec attention_spec(const Node& node, const Values& values) {
  return op_as<Attention>(&node)->scaled_spec(node, values);
}

void HeadAttention::prepend(Builder& g, Value* past_keys, Value* past_values) {
  require(!past_keys == !past_values, "past keys and past values must be given together");
  if (past_keys == nullptr) return;
  positions = g.add(shape_op(2, 3), {past_keys});
  keys = g.add(named("Concat", concat_op(2)), {past_keys, keys});
  values = g.add(named("Concat", concat_op(2)), {past_values, values});
}

Value* HeadAttention::add_to(Builder& g) const {
  ops::AttentionSpec whole = spec;
  whole.has_heads = true;
  whole.has_positions = positions != nullptr;
  whole.has_key_counts = key_counts != nullptr;
  const bool is_wide = queries->type.dtype == DType::f64 || values->type.dtype == DType::f64;
  const DType type = is_wide ? DType::f64 : DType::f32;
  std::vector<Value*> inputs;
  for (Value* input : {queries, keys, values}) {
    check_floats(input, "an input");
    inputs.push_back(cast(g, input, type));
  }
  if (spec.scale && !is_moderate_scale(*spec.scale)) {
    // As ONNX defines it, the queries and the keys are each multiplied by the root of the scale.
    const double root = std::sqrt(std::abs(double{*spec.scale}));
    for (size_t i = 0; i < 2; ++i)
      inputs[i] =
          apply(g, ops::BinaryFunction::multiply, inputs[i], scalar_like(g, inputs[i], root));
    whole.scale = std::copysign(1.0F, *spec.scale);
  }
  for (Value* mask : masks) {
    const bool selects = mask->type.dtype == DType::boolean;
    whole.masks.push_back({selects ? ops::ScoreMask::keep_if_true : ops::ScoreMask::add});
    inputs.push_back(selects ? mask : cast(g, mask, type));
  }
  for (Value* list : {positions, key_counts}) {
    if (list) inputs.push_back(list);
  }
  return cast(g, g.add(attention_op(whole), inputs), queries->type.dtype);
}

Value* split_heads(Builder& g, Value* value, int64_t heads) {
  require(heads > 0, "the number of heads is ", heads, ", but must be positive");
  const int64_t width = value->type.dimension(2);
  require(width == kUnknown || width % heads == 0, "the ", width, " channels do not make ", heads,
          " equal heads");
  value = g.add(reshape_op(),
                {value, list_of(g, {0, 0, heads, width == kUnknown ? -1 : width / heads})});
  return g.add(transpose_op({0, 2, 1, 3}), {value});
}

Value* merge_heads(Builder& g, Value* value) {
  const int64_t width = known_product(Shape{value->type.dimension(1), value->type.dimension(3)});
  value = g.add(transpose_op({0, 2, 1, 3}), {value});
  return g.add(reshape_op(), {value, list_of(g, {0, 0, width})});
}

bool absorb_input_order(const Node& node, size_t input, const AxisOrder& order) {
  auto* attention = op_as<Attention>(&node);
  return attention && attention->absorb_input_order(input, order);
}

bool absorb_output_order(const Node& node, const AxisOrder& order) {
  auto* attention = op_as<Attention>(&node);
  return attention && attention->absorb_output_order(order);
}

}  // namespace lowbit::nodes
