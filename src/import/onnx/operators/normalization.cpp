// The normalisations and softmax.
#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::onnx {
namespace {

// The statistics are broadcast against the last axes of `data`.
Value* normalize_by_formula(Import& import, Value* data, float epsilon, bool is_spatial) {
  using enum ops::BinaryFunction;
  const Formula f(import);
  check_floats(data, "the input");
  const DType type = data->type.dtype;
  const auto input = [&](size_t index) {
    Value* values = cast(import, import.input(index), type);
    return is_spatial ? f.flat(values) : values;
  };
  Value* x = data;
  Value* deviation = f("Sqrt", {f("Add", {input(4), f.scalar(x, epsilon)})});
  x = apply_fitting(import, subtract, x, input(3), "the mean");
  x = apply_fitting(import, multiply, x, f("Div", {input(1), deviation}), "the scale or variance");
  return apply_fitting(import, add, x, input(2), "the bias");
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
          : import.add(batch_normalization_op(epsilon),
                       {data, import.input(1), import.input(2), import.input(3), import.input(4)});
  import.set_output(0, to_channels_first(import, result));
}

constexpr float kDefaultEpsilon = 1e-5F;

// Statistics are never kept in less than f32, whatever the model asks for.
ops::NormalizationSpec read_normalization(Import& import) {
  import.attributes.ignore("stash_type");
  return {.epsilon = import.attributes.real("epsilon", kDefaultEpsilon)};
}

Node& normalize_from_axis(Import& import, bool centers, bool writes_statistics) {
  ops::NormalizationSpec spec = read_normalization(import);
  spec.axis = import.attributes.integer("axis", -1);
  spec.centers = centers;
  spec.writes_statistics = writes_statistics;
  return import.add_named(normalization_op(spec), {import.input(0)});
}

void scale_channels(Import& import, const ops::NormalizationSpec& spec, Value* scale,
                    Value* shift) {
  Value* value = &import.add_named(normalization_op(spec), {import.input(0)}).output();
  const Formula f(import);
  scale = f.flat(scale);
  value = scale_and_shift(import, to_channels_last(import, value), scale, f.flat(shift));
  import.set_output(0, to_channels_first(import, value));
}

void import_layer_normalization(Import& import) {
  const Node& node =
      normalize_from_axis(import, true, import.wants_output(1) || import.wants_output(2));
  for (size_t i = 1; i < node.outputs().size(); ++i)
    import.set_output(i, &node.output(i), Import::kStaysWide);
  import.set_output(
      0, scale_and_shift(import, &node.output(), import.input(1), import.optional_input(2)),
      /*typed_like=*/1);
}

void import_rms_normalization(Import& import) {
  const Node& node = normalize_from_axis(import, false, import.wants_output(1));
  if (import.wants_output(1)) import.set_output(1, &node.output(2), Import::kStaysWide);
  import.set_output(0, scale_and_shift(import, &node.output(), import.input(1), nullptr),
                    /*typed_like=*/1);
}

void import_instance_normalization(Import& import) {
  scale_channels(import, {.axis = 2, .epsilon = import.attributes.real("epsilon", kDefaultEpsilon)},
                 import.input(1), import.input(2));
}

void import_group_normalization(Import& import) {
  ops::NormalizationSpec spec = read_normalization(import);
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
  Value* x = import.input(0);
  check_floats(x, "the input");
  Value* epsilon = f.scalar(x, import.attributes.real("epsilon", 1e-9F));
  Value* centered = f("Sub", {x, f("ReduceMean", {x, axes})});
  Value* deviation = f("Sqrt", {f("ReduceMean", {f("Mul", {centered, centered}), axes})});
  Value* result = f("Div", {centered, f("Add", {deviation, epsilon})});
  import.set_output(0, result);
}

void import_lp_normalization(Import& import) {
  const Formula f(import);
  const int64_t p = import.attributes.integer("p", 2);
  require(p == 1 || p == 2, "p is ", p, ", but must be 1 or 2");
  Value* axes = f.list({import.attributes.integer("axis", -1)});
  Value* x = import.input(0);
  check_floats(x, "the input");
  const auto divide_unless = [&](Value* is_skipped, Value* divisor) {
    x = f("Div", {x, f("Where", {is_skipped, f.scalar(x, 1), divisor})});
  };
  // Dividing by the largest magnitude first keeps the powers in range.
  Value* largest = f("ReduceMax", {f("Abs", {x}), axes});
  Value* is_zero = f("Equal", {largest, f.scalar(x, 0)});
  divide_unless(f("Or", {is_zero, f("IsInf", {largest})}), largest);
  Value* sum = f("ReduceSum", {p == 1 ? f("Abs", {x}) : f("Mul", {x, x}), axes});
  divide_unless(is_zero, p == 1 ? sum : f("Sqrt", {sum}));
  import.set_output(0, x);
}

// Before opset 13, all axes from `axis` on count as one.
SoftmaxAxes read_softmax_axes(Attributes& attributes, int64_t opset) {
  return {attributes.integer("axis", opset < 13 ? 1 : -1), opset < 13};
}

template <bool TakesLog>
void import_softmax(Import& import) {
  import.emit(softmax_op(read_softmax_axes(import.attributes, import.opset()), TakesLog),
              {import.input(0)});
}

void import_qlinear_softmax(Import& import) {
  const SoftmaxAxes axes =
      read_softmax_axes(import.attributes, import.attributes.get<int64_t>("opset"));
  quantize_output(
      import, &import.add_named(softmax_op(axes, false), {dequantized_input(import, 0)}).output(),
      3);
}

void import_hardmax(Import& import) {
  import.emit(hardmax_op(read_softmax_axes(import.attributes, import.opset())), {import.input(0)});
}

}  // namespace

std::vector<Operator> normalization_operators() {
  return {
      {"", "BatchNormalization", import_batch_normalization, Inputs::mixed},
      {"", "GroupNormalization", import_group_normalization},
      {"", "Hardmax", import_hardmax},
      {"", "InstanceNormalization", import_instance_normalization},
      {"", "LayerNormalization", import_layer_normalization, Inputs::mixed},
      {"", "LogSoftmax", import_softmax<true>},
      {"", "LpNormalization", import_lp_normalization},
      {"", "MeanVarianceNormalization", import_mean_variance_normalization},
      {"", "RMSNormalization", import_rms_normalization, Inputs::mixed},
      {"", "SimplifiedLayerNormalization", import_rms_normalization, Inputs::mixed},
      {"", "Softmax", import_softmax<false>},
      {kMicrosoft, "QLinearSoftmax", import_qlinear_softmax},
  };
}

}  // namespace lowbit::onnx
