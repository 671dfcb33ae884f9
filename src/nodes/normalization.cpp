// The normalisations that take their statistics from the input.
#include "nodes/normalization.h"

#include <algorithm>

#include "nodes/binary.h"
#include "nodes/cast.h"
#include "nodes/channel_affine.h"
#include "nodes/checks.h"
#include "nodes/formula.h"
#include "nodes/transpose.h"

namespace lowbit::nodes {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

class Normalization final : public Op, public AbsorbsChannelMap {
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
    const ops::ChannelSteps steps = map_.completed();
    spec_.scale = steps.scale;
    spec_.shift = steps.shift;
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

// Statistics are never kept in less than f32, whatever the model asks for.
ops::NormalizationSpec spec_of(Import& import) {
  import.attributes.ignore("stash_type");
  return {.epsilon = import.attributes.real("epsilon", kDefaultEpsilon)};
}

Node& normalize_from_axis(Import& import, bool centers, bool writes_statistics) {
  ops::NormalizationSpec spec = spec_of(import);
  spec.axis = import.attributes.integer("axis", -1);
  spec.centers = centers;
  spec.writes_statistics = writes_statistics;
  return *import.add(import.make<Normalization>(spec), {import.input(0)})->producer;
}

void scale_channels(Import& import, const ops::NormalizationSpec& spec, Value* scale,
                    Value* shift) {
  Value* value = import.add(import.make<Normalization>(spec), {import.input(0)});
  const Formula f(import);
  scale = f.flat(scale);
  value = scale_and_shift(import, to_channels_last(import, value), scale, f.flat(shift));
  import.set_output(0, to_channels_first(import, value));
}

// f16 could not hold the squares.
Value* widened(Import& import) {
  Value* input = import.input(0);
  check_floats(input, "the input");
  return cast(import, input, computed_as(input->type.dtype));
}

}  // namespace

NewOp normalization_op(ops::NormalizationSpec spec) {
  const char* label = spec.centers ? "LayerNormalization" : "RMSNormalization";
  return {label, std::make_unique<Normalization>(std::move(spec))};
}

Value* scale_and_shift(Import& import, Value* normalized, Value* scale, Value* shift) {
  using enum ops::BinaryFunction;
  check_floats(scale, "the scale");
  Value* value = cast(import, normalized, scale->type.dtype);
  value = apply_fitting(import, multiply, value, scale, "the scale");
  return apply_fitting(import, add, value, shift, "the bias");
}

void import_layer_normalization(Import& import) {
  const Node& node =
      normalize_from_axis(import, true, import.wants_output(1) || import.wants_output(2));
  for (size_t i = 1; i < node.outputs().size(); ++i) import.set_output(i, &node.output(i));
  import.set_output(
      0, scale_and_shift(import, &node.output(), import.input(1), import.optional_input(2)));
}

void import_rms_normalization(Import& import) {
  const Node& node = normalize_from_axis(import, false, import.wants_output(1));
  if (import.wants_output(1)) import.set_output(1, &node.output(2));
  import.set_output(0, scale_and_shift(import, &node.output(), import.input(1), nullptr));
}

void import_instance_normalization(Import& import) {
  scale_channels(import, {.axis = 2, .epsilon = import.attributes.real("epsilon", kDefaultEpsilon)},
                 import.input(1), import.input(2));
}

void import_group_normalization(Import& import) {
  ops::NormalizationSpec spec = spec_of(import);
  spec.axis = 1;
  spec.groups = import.attributes.get<int64_t>("num_groups");
  require(spec.groups > 0, "num_groups is ", spec.groups, ", but must be positive");
  const Formula f(import);
  // Before opset 21 there is one value for each group.
  const auto per_channel = [&](Value* values) {
    if (import.opset() >= 21) return values;
    Value* repeats = f("Div", {f.size(import.input(0), 1), f.list({spec.groups})});
    return f.reshape(f("Expand", {f.reshape(values, {spec.groups, 1}), repeats}), {-1});
  };
  scale_channels(import, spec, per_channel(import.input(1)), per_channel(import.input(2)));
}

void import_mean_variance_normalization(Import& import) {
  const Formula f(import);
  Value* axes = f.list(import.attributes.find<Ints>("axes").value_or(Ints{0, 2, 3}));
  Value* x = widened(import);
  Value* epsilon = f.scalar(x, import.attributes.real("epsilon", 1e-9F));
  Value* centered = f("Sub", {x, f("ReduceMean", {x, axes})});
  Value* deviation = f("Sqrt", {f("ReduceMean", {f("Mul", {centered, centered}), axes})});
  Value* result = f("Div", {centered, f("Add", {deviation, epsilon})});
  import.set_output(0, cast(import, result, import.input(0)->type.dtype));
}

void import_lp_normalization(Import& import) {
  const Formula f(import);
  const int64_t p = import.attributes.integer("p", 2);
  require(p == 1 || p == 2, "p is ", p, ", but must be 1 or 2");
  Value* axes = f.list({import.attributes.integer("axis", -1)});
  Value* x = widened(import);
  const auto divide_unless = [&](Value* is_skipped, Value* divisor) {
    x = f("Div", {x, f("Where", {is_skipped, f.scalar(x, 1), divisor})});
  };
  // Dividing by the largest magnitude first keeps the powers in range.
  Value* largest = f("ReduceMax", {f("Abs", {x}), axes});
  Value* is_zero = f("Equal", {largest, f.scalar(x, 0)});
  divide_unless(f("Or", {is_zero, f("IsInf", {largest})}), largest);
  Value* sum = f("ReduceSum", {p == 1 ? f("Abs", {x}) : f("Mul", {x, x}), axes});
  divide_unless(is_zero, p == 1 ? sum : f("Sqrt", {sum}));
  import.set_output(0, cast(import, x, import.input(0)->type.dtype));
}

}  // namespace lowbit::nodes
