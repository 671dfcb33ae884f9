// The losses of a classifier.
#include "import/onnx/formula.h"
#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::onnx {
namespace {

// The classes are along axis 1 of `log_chances`.
void emit_likelihood_loss(Import& import, Value* log_chances) {
  const Formula f(import);
  check_index_type(import.input(1), "the targets");
  check_same_type(log_chances, import.optional_input(2), "the weights");
  Value* targets = cast(import, import.input(1), DType::s64);
  Value* is_ignored = nullptr;
  if (const std::optional<int64_t> ignored = import.attributes.find<int64_t>("ignore_index")) {
    is_ignored =
        f("Equal", {targets, import.constant(ops::vector_tensor(Ints{*ignored}).reshape({}))});
  }
  const auto unless_ignored = [&](Value* x) {
    return is_ignored ? f("Where", {is_ignored, f.scalar(x, 0), x}) : x;
  };
  targets = unless_ignored(targets);
  Value* picked = f("GatherElements", {log_chances, f("Unsqueeze", {targets, f.list({1})})},
                    {{"axis", int64_t{1}}});
  Value* weights = import.optional_input(2)
                       ? f("Gather", {import.input(2), targets})
                       : import.add(ones_like_op(log_chances->type.dtype), {targets});
  Value* loss =
      unless_ignored(f("Mul", {f("Neg", {f("Squeeze", {picked, f.list({1})})}), weights}));

  enum class Reduction : uint8_t { mean, sum, none };
  const auto reduction = import.attributes.choice<Reduction>("reduction", {"mean", "sum", "none"});
  const auto total = [&](Value* x) { return f("ReduceSum", {x}, {{"keepdims", int64_t{0}}}); };
  if (reduction != Reduction::none) loss = total(loss);
  if (reduction == Reduction::mean) loss = f("Div", {loss, total(unless_ignored(weights))});
  import.set_output(0, loss);
}

void import_negative_log_likelihood_loss(Import& import) {
  check_floats(import.input(0), "the input");
  emit_likelihood_loss(import, import.input(0));
}

void import_softmax_cross_entropy_loss(Import& import) {
  Value* log_chances = Formula(import)("LogSoftmax", {import.input(0)}, {{"axis", int64_t{1}}});
  emit_likelihood_loss(import, log_chances);
  import.set_output(1, log_chances);
}

}  // namespace

std::vector<Operator> loss_operators() {
  return {
      {"", "NegativeLogLikelihoodLoss", import_negative_log_likelihood_loss},
      {"", "SoftmaxCrossEntropyLoss", import_softmax_cross_entropy_loss},
  };
}

}  // namespace lowbit::onnx
