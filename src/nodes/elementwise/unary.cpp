// The nodes for elementwise functions of one input: by formula, or by a table for 8-bit data.
#include <array>

#include "graph/function.h"
#include "graph/line_wise.h"
#include "nodes/elementwise/elementwise.h"

namespace lowbit::nodes {
namespace {

using ops::UnaryFormula;
using enum ops::UnaryFunction;

class Unary final : public Op,
                    public AnyLayout,
                    public JoinsExpressions,
                    public Elementwise,
                    public LineWise,
                    public Computes {
 public:
  explicit Unary(UnaryFormula formula) : formula_(formula) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const bool takes_integers =
        formula_.function == sign || formula_.function == shrink || formula_.function == erf;
    (takes_integers ? check_numbers : check_floats)(node.input(0), "the input");
    return {node.input_type(0)};
  }

  size_t mixed_axes(size_t /*rank*/) const override { return 0; }

  Function function(const Node& /*node*/) const override {
    constexpr std::array kKnown = {std::pair(reciprocal, Function::reciprocal),
                                   std::pair(sqrt, Function::sqrt),
                                   std::pair(erf, Function::erf),
                                   std::pair(tanh, Function::tanh),
                                   std::pair(exp, Function::exp),
                                   std::pair(abs, Function::abs),
                                   std::pair(log, Function::log)};
    for (const auto& [unary, function] : kKnown) {
      if (unary == formula_.function) return function;
    }
    return Function::other;
  }

  bool can_join(const Node& /*node*/) const override {
    return ops::unary_kernel(formula_.function) != nullptr;
  }

  Expression::Term join(const Node& /*node*/, const Terms& terms,
                        Expression& expression) const override {
    return expression.add({formula_, terms(0)});
  }

  std::optional<UnaryFormula> gated() const {
    if (formula_.function == sigmoid) return UnaryFormula{swish};
    if (formula_.function != hard_sigmoid) return {};
    return UnaryFormula{hard_swish, formula_.alpha, formula_.beta};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return binder_of(ops::prepare_map(ops::unary_map(formula_, node.writes().type)), kFirstOperand);
  }

 private:
  UnaryFormula formula_;
};

class LookUp final : public Op, public LineWise {
 public:
  LookUp(const ops::ByteTable& results, DType output) : results_(results), output_(output) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {
        {node.output_encoding ? node.output_encoding->type : output_, node.input_type(0).shape}};
  }

  size_t mixed_axes(size_t /*rank*/) const override { return 0; }

  // Either edge may have changed from s8 to u8 since the table was made.
  Binder prepare(const Node& node, const Values& /*values*/) const override {
    const uint8_t input_flip = ops::sign_flip(node.reads(0).type);
    const uint8_t output_flip = ops::sign_flip(output_) ^ ops::sign_flip(node.writes().type);
    ops::ByteTable entries;
    for (size_t i = 0; i < entries.size(); ++i) entries[i ^ input_flip] = results_[i] ^ output_flip;
    return binder_of(ops::prepare_map(ops::look_up_map(entries)), kFirstOperand);
  }

 private:
  ops::ByteTable results_;
  DType output_;
};

}  // namespace

Value* absolute(Builder& g, Value* x) {
  using enum DType;
  const DType type = x->type.dtype;
  check_numbers(x, "the input");
  if (is_float(type)) return apply(g, {abs}, x);
  if (type == u8 || type == u16 || type == u32 || type == u64) return x;
  return apply(g, ops::BinaryFunction::maximum, x, negated(g, x));
}

// The unary function would take integers through f64, which cannot hold them all.
Value* negated(Builder& g, Value* x) {
  if (is_float(x->type.dtype)) return apply(g, {negate}, x);
  return apply(g, ops::BinaryFunction::subtract, scalar_like(g, x, 0), x);
}

NewOp unary_op(UnaryFormula formula) { return make_op<Unary>(formula); }
NewOp look_up_op(const ops::ByteTable& results, DType output) {
  return make_op<LookUp>(results, output);
}

Value* apply(Builder& g, UnaryFormula formula, Value* input) {
  return g.add(unary_op(formula), {input});
}

std::optional<UnaryFormula> gated_formula(const Node* node) {
  const auto* unary = op_as<Unary>(node);
  return unary ? unary->gated() : std::nullopt;
}

}  // namespace lowbit::nodes
