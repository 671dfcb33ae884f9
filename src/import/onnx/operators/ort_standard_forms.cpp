// ONNX Runtime's operators that are a standard one with an activation, in another layout, or under
// another name. Its optimiser writes most of them. Passes fuse the parts in their own way.
#include "import/onnx/formula.h"
#include "import/onnx/operators/ort_operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

// A standard operator as a part of this node, with some of the node's attributes.
class StandardPart {
 public:
  StandardPart(Import& import, std::string_view op, std::vector<Value*> inputs)
      : whole_(import), op_(op), part_(import.part(op, 21, std::move(inputs))) {}

  /// Passes on those that are there, without their prefix.
  template <typename T>
  StandardPart& with(std::initializer_list<std::string_view> names, std::string_view prefix = "") {
    for (const std::string_view name : names) {
      if (auto value = whole_.attributes.find<T>(text(prefix, name))) {
        part_.attributes.add(name, *std::move(value));
      }
    }
    return *this;
  }

  StandardPart& with_window() {
    return with<Ints>({"kernel_shape", "strides", "dilations", "pads"})
        .with<std::string>({"auto_pad"})
        .with<int64_t>({"group", "ceil_mode"});
  }

  Value* result() {
    find_operator("", op_)->import(part_);
    return part_.finish()[0];
  }

 private:
  Import& whole_;
  std::string_view op_;
  Import part_;
};

std::vector<Value*> first_inputs(Import& import, size_t count) {
  std::vector<Value*> inputs(count);
  for (size_t i = 0; i < count; ++i) inputs[i] = import.optional_input(i);
  return inputs;
}

Value* convolution_activated(Import& import, Value* x) {
  const Formula f(import);
  const std::string name = import.attributes.find<std::string>("activation").value_or("");
  const auto numbers = import.attributes.find<std::vector<float>>("activation_params")
                           .value_or(std::vector<float>());
  const auto number = [&](size_t index) {
    require(index < numbers.size(), "activation_params has too few values for ", name);
    return numbers[index];
  };
  if (name.empty()) return x;
  if (name == "Relu" || name == "Tanh" || name == "Sigmoid" || name == "HardSwish")
    return f(name, {x});
  if (name == "LeakyRelu") return f(name, {x}, {{"alpha", number(0)}});
  if (name == "HardSigmoid") return f(name, {x}, {{"alpha", number(0)}, {"beta", number(1)}});
  if (name == "Clip") return f(name, {x, f.scalar(x, number(0)), f.scalar(x, number(1))});
  fail(ErrorCode::unsupported, "the activation \"", name, "\" is not supported");
}

void import_fused_conv(Import& import) {
  Value* sums = StandardPart(import, "Conv", first_inputs(import, 3)).with_window().result();
  sums = apply_fitting(import, ops::BinaryFunction::add, sums, import.optional_input(3), "Z");
  import.set_output(0, convolution_activated(import, sums));
}

Value* gemm_activated(Import& import, Value* x) {
  const Formula f(import);
  const std::string name = import.attributes.find<std::string>("activation").value_or("");
  if (name.empty()) return x;
  if (name == "ScaledTanh" || name == "ParametricSoftplus") {
    const auto times = [&](Value* value, std::string_view factor) {
      return f("Mul", {value, f.scalar(value, import.attributes.get<float>(factor))});
    };
    return times(f(name == "ScaledTanh" ? "Tanh" : "Softplus", {times(x, "activation_beta")}),
                 "activation_alpha");
  }
  for (const std::string_view op : {"Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid",
                                    "Softplus", "Softsign", "Tanh", "ThresholdedRelu"}) {
    if (op != name) continue;
    return StandardPart(import, op, {x})
        .with<float>({"alpha", "beta", "gamma"}, "activation_")
        .result();
  }
  fail(ErrorCode::unsupported, "the activation \"", name, "\" is not supported");
}

void import_fused_gemm(Import& import) {
  StandardPart gemm(import, "Gemm", first_inputs(import, 3));
  gemm.with<float>({"alpha", "beta"}).with<int64_t>({"transA", "transB"});
  import.set_output(0, gemm_activated(import, gemm.result()));
}

void import_quick_gelu(Import& import) {
  const Formula f(import);
  Value* x = import.input(0);
  const float alpha = import.attributes.real("alpha", 1.702F);
  Value* gate = f("Sigmoid", {alpha == 1 ? x : f("Mul", {x, f.scalar(x, alpha)})});
  import.set_output(0, f("Mul", {x, gate}));
}

// The standard operator's own transposes cancel against these.
void import_windowed(Import& import, std::string_view op, size_t count, bool is_channels_last) {
  std::vector<Value*> inputs = first_inputs(import, count);
  if (is_channels_last) inputs[0] = to_channels_first(import, import.input(0));
  Value* result = StandardPart(import, op, inputs).with_window().result();
  import.set_output(0, is_channels_last ? to_channels_last(import, result) : result);
}

void import_nhwc_max_pool(Import& import) { import_windowed(import, "MaxPool", 1, true); }

void import_ort_qlinear_conv(Import& import) {
  import_windowed(import, "QLinearConv", 9, import.attributes.flag("channels_last"));
}

void import_expand_dims(Import& import) {
  const Formula f(import);
  import.set_output(0, f("Unsqueeze", {import.input(0), f.flat(import.input(1))}));
}

void import_as_standard(Import& import) { find_operator("", import.origin().op)->import(import); }

void import_transpose_matmul(Import& import) {
  find_operator(kMicrosoft, "FusedMatMul")->import(import);
}

}  // namespace

std::vector<Operator> ort_standard_forms_operators() {
  return {
      {kMicrosoft, "ExpandDims", import_expand_dims, Inputs::viewed},
      {kMicrosoft, "FusedConv", import_fused_conv},
      {kMicrosoft, "FusedGemm", import_fused_gemm},
      {kMicrosoft, "GatherND", import_as_standard, Inputs::copied},
      {kMicrosoft, "GridSample", import_as_standard, Inputs::mixed},
      {kMicrosoft, "NhwcMaxPool", import_nhwc_max_pool},
      {kMicrosoft, "QLinearConv", import_ort_qlinear_conv, Inputs::mixed},
      {kMicrosoft, "QuickGelu", import_quick_gelu},
      {kMicrosoft, "TransposeMatMul", import_transpose_matmul},
      {kMicrosoft, "Trilu", import_as_standard, Inputs::copied},
  };
}

}  // namespace lowbit::onnx
