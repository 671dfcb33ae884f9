#include "nodes/attention.h"

#include <algorithm>

#include "graph/equivalence.h"
#include "graph/transposed_operands.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/formula.h"
#include "nodes/transpose.h"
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

class Attention final : public Op, public AbsorbsTransposes, public Comparable {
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

  bool absorb_input_order(size_t input, const AxisOrder& order) override {
    if (input >= spec_.input_orders.size()) return false;
    const AxisOrder whole = chained(order, spec_.input_orders[input]);
    if (!keeps_last_axis(whole) && (input != 1 || !keeps_last_axis(whole, 2))) return false;
    spec_.input_orders[input] = whole;
    return true;
  }

  bool absorb_output_order(const AxisOrder& order) override {
    if (!keeps_last_axis(order)) return false;
    spec_.output_order = chained(spec_.output_order, order);
    return true;
  }

  bool equals(const Op& other) const override {
    const auto& that = static_cast<const Attention&>(other);
    return spec_ == that.spec_ && divides_ == that.divides_;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    ops::AttentionSpec spec = spec_;
    for (size_t i = 0; i < divides_.size(); ++i) {
      const double factor = values[node.input_count() - divides_.size() + i]->item();
      spec.scale = static_cast<float>(divides_[i] ? *spec.scale / factor : *spec.scale * factor);
    }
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

int64_t window_size(Attributes& attributes, std::string_view name) {
  const int64_t size = attributes.integer(name, -1);
  require(size >= -1, name, " is ", size, ", but must be -1 or more");
  return size;
}

ops::AttentionSpec spec_of(Attributes& attributes) {
  attributes.ignore("softmax_precision");  // It is never less than f32.
  ops::AttentionSpec spec{.scale = attributes.find<float>("scale"),
                          .softcap = attributes.real("softcap", 0),
                          .look_back = window_size(attributes, "left_window_size"),
                          .look_ahead = window_size(attributes, "right_window_size"),
                          .zero_rows = ops::ZeroRows::masked};
  if (attributes.flag("is_causal")) spec.look_ahead = 0;
  return spec;
}

// The scores as they are after the product (0), the soft cap (1), the masks (2) or the softmax (3).
Value* scores_at(Import& import, HeadAttention attention, int64_t stage) {
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode is ", stage, ", but must be 0 to 3");
  if (stage < 2) {
    attention = {
        attention.queries,
        attention.keys,
        attention.values,
        {},
        nullptr,
        nullptr,
        {.scale = attention.spec.scale, .softcap = stage == 1 ? attention.spec.softcap : 0}};
  }
  attention.spec.result = stage == 3 ? ops::AttentionResult::weights : ops::AttentionResult::scores;
  return attention.add_to(import);
}

}  // namespace

NewOp attention_op(ops::AttentionSpec spec, std::vector<bool> divides) {
  return {"Attention", std::make_unique<Attention>(std::move(spec), std::move(divides))};
}

void HeadAttention::prepend(Import& import, Value* past_keys, Value* past_values) {
  require(!past_keys == !past_values, "past keys and past values must be given together");
  if (past_keys == nullptr) return;
  const Formula f(import);
  positions = f.size(past_keys, 2);
  keys = f.concat({past_keys, keys}, 2);
  values = f.concat({past_values, values}, 2);
}

Value* HeadAttention::add_to(Import& import) const {
  ops::AttentionSpec whole = spec;
  whole.has_heads = true;
  whole.has_positions = positions != nullptr;
  whole.has_key_counts = key_counts != nullptr;
  const bool is_wide = queries->type.dtype == DType::f64 || values->type.dtype == DType::f64;
  const DType type = is_wide ? DType::f64 : DType::f32;
  std::vector<Value*> inputs;
  for (Value* input : {queries, keys, values}) {
    check_floats(input, "an input");
    inputs.push_back(cast(import, input, type));
  }
  if (spec.scale && !is_moderate_scale(*spec.scale)) {
    // As ONNX defines it: the queries and the keys each take the root.
    const Formula f(import);
    const double root = std::sqrt(std::abs(double{*spec.scale}));
    for (size_t i = 0; i < 2; ++i) inputs[i] = f("Mul", {inputs[i], f.scalar(inputs[i], root)});
    whole.scale = std::copysign(1.0F, *spec.scale);
  }
  for (Value* mask : masks) {
    const bool selects = mask->type.dtype == DType::boolean;
    whole.masks.push_back({selects ? ops::ScoreMask::keep_if_true : ops::ScoreMask::add});
    inputs.push_back(selects ? mask : cast(import, mask, type));
  }
  for (Value* list : {positions, key_counts}) {
    if (list) inputs.push_back(list);
  }
  return cast(import, import.add(attention_op(whole), inputs), queries->type.dtype);
}

Value* split_heads(Import& import, Value* value, int64_t heads) {
  require(heads > 0, "the number of heads is ", heads, ", but must be positive");
  const int64_t width = value->type.dimension(2);
  require(width == kUnknown || width % heads == 0, "the ", width, " channels do not make ", heads,
          " equal heads");
  value = Formula(import).reshape(value, {0, 0, heads, width == kUnknown ? -1 : width / heads});
  return import.add(transpose_op({0, 2, 1, 3}), {value});
}

Value* merge_heads(Import& import, Value* value) {
  const int64_t width = known_product(Shape{value->type.dimension(1), value->type.dimension(3)});
  return Formula(import).reshape(import.add(transpose_op({0, 2, 1, 3}), {value}), {0, 0, width});
}

void import_attention(Import& import) {
  const int64_t query_heads = import.attributes.integer("q_num_heads", 0);
  const int64_t key_heads = import.attributes.integer("kv_num_heads", 0);
  const TensorType& type = import.input(0)->type;
  const bool is_merged = type.shape ? type.has_rank(3) : query_heads != 0;
  const auto heads = [&](size_t input, int64_t count) {
    return is_merged ? split_heads(import, import.input(input), count) : import.input(input);
  };
  HeadAttention attention{heads(0, query_heads), heads(1, key_heads), heads(2, key_heads)};
  attention.spec = spec_of(import.attributes);
  if (Value* mask = import.optional_input(3)) attention.masks = {mask};
  attention.prepend(import, import.optional_input(4), import.optional_input(5));
  if (Value* counts = import.optional_input(6)) {
    require(!attention.positions, "nonpad_kv_seqlen cannot be given with past keys");
    check_type(counts, {DType::s64}, "nonpad_kv_seqlen");
    const Formula f(import);
    attention.key_counts = counts;
    attention.positions = f("Sub", {counts, f.size(attention.queries, 2)});
  }
  Value* result = attention.add_to(import);
  import.set_output(0, is_merged ? merge_heads(import, result) : result);
  import.set_output(1, attention.keys);
  import.set_output(2, attention.values);
  const int64_t stage = import.attributes.integer("qk_matmul_output_mode", 0);
  if (import.wants_output(3)) import.set_output(3, scores_at(import, attention, stage));
}

}  // namespace lowbit::nodes
