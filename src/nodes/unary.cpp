#include "nodes/unary.h"

#include <array>

#include "graph/function.h"
#include "nodes/binary.h"
#include "nodes/checks.h"
#include "nodes/pairwise.h"
#include "nodes/quantize.h"

namespace lowbit::nodes {
namespace {

using ops::UnaryFormula;
using enum ops::UnaryFunction;

class Unary final : public Op, public AnyLayout, public Elementwise, public Computes, public Gates {
 public:
  explicit Unary(UnaryFormula formula) : formula_(formula) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const bool takes_integers =
        formula_.function == sign || formula_.function == shrink || formula_.function == erf;
    (takes_integers ? check_numbers : check_floats)(node.input(0), "the input");
    return {node.input_type(0)};
  }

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

  std::optional<UnaryFormula> gated() const override {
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

class LookUp final : public Op {
 public:
  LookUp(const ops::ByteTable& results, DType output) : results_(results), output_(output) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {
        {node.output_encoding ? node.output_encoding->type : output_, node.input_type(0).shape}};
  }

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

void import_unary(Import& import, UnaryFormula formula) {
  import.emit(import.make<Unary>(formula), {import.input(0)});
}

// Integers may not fit a double.
Value* negated(Import& import, Value* x) {
  if (is_float(x->type.dtype)) return apply(import, {negate}, x);
  return apply(import, ops::BinaryFunction::subtract, scalar_like(import, x, 0), x);
}

UnaryFormula read_gelu(Import& import) {
  const std::string form = import.attributes.find<std::string>("approximate").value_or("none");
  require(form == "none" || form == "tanh", "the approximation \"", form, "\" is unknown");
  return {form == "none" ? gelu : gelu_tanh};
}

UnaryFormula read_leaky_relu(Import& import) {
  return {leaky_relu, import.attributes.real("alpha", 0.01F)};
}

void import_gated_unit(Import& import, UnaryFormula gate) {
  import.set_output(
      0, apply_fitting(import, ops::BinaryFunction::multiply, apply(import, gate, import.input(0)),
                       import.input(1), "the second input", Fit::exact));
}

void import_qlinear_unary(Import& import, UnaryFormula formula) {
  quantize_output(import, apply(import, formula, dequantized_input(import, 0)), 3);
}

}  // namespace

NewOp unary_op(std::string label, UnaryFormula formula) {
  return {std::move(label), std::make_unique<Unary>(formula)};
}

Value* apply(Import& import, UnaryFormula formula, Value* input) {
  return import.add(import.make<Unary>(formula), {input});
}

NewOp look_up_op(std::string label, const ops::ByteTable& results, DType output) {
  return {std::move(label), std::make_unique<LookUp>(results, output)};
}

Value* absolute(Import& import, Value* x) {
  using enum DType;
  const DType type = x->type.dtype;
  check_numbers(x, "the input");
  if (is_float(type)) return apply(import, {abs}, x);
  if (type == u8 || type == u16 || type == u32 || type == u64) return x;
  return apply(import, ops::PairFunction::maximum, x, negated(import, x));
}

void import_abs(Import& import) { import.set_output(0, absolute(import, import.input(0))); }
void import_neg(Import& import) { import.set_output(0, negated(import, import.input(0))); }

void import_acos(Import& import) { import_unary(import, {acos}); }
void import_acosh(Import& import) { import_unary(import, {acosh}); }
void import_asin(Import& import) { import_unary(import, {asin}); }
void import_asinh(Import& import) { import_unary(import, {asinh}); }
void import_atan(Import& import) { import_unary(import, {atan}); }
void import_atanh(Import& import) { import_unary(import, {atanh}); }
void import_ceil(Import& import) { import_unary(import, {ceil}); }
void import_cos(Import& import) { import_unary(import, {cos}); }
void import_cosh(Import& import) { import_unary(import, {cosh}); }
void import_erf(Import& import) { import_unary(import, {erf}); }
void import_exp(Import& import) { import_unary(import, {exp}); }
void import_expm1(Import& import) { import_unary(import, {expm1}); }
void import_floor(Import& import) { import_unary(import, {floor}); }
void import_log(Import& import) { import_unary(import, {log}); }
void import_log1p(Import& import) { import_unary(import, {log1p}); }
void import_mish(Import& import) { import_unary(import, {mish}); }
void import_reciprocal(Import& import) { import_unary(import, {reciprocal}); }
void import_round(Import& import) { import_unary(import, {round}); }
void import_sigmoid(Import& import) { import_unary(import, {sigmoid}); }
void import_sign(Import& import) { import_unary(import, {sign}); }
void import_sin(Import& import) { import_unary(import, {sin}); }
void import_sinh(Import& import) { import_unary(import, {sinh}); }
void import_softplus(Import& import) { import_unary(import, {softplus}); }
void import_softsign(Import& import) { import_unary(import, {softsign}); }
void import_sqrt(Import& import) { import_unary(import, {sqrt}); }
void import_tan(Import& import) { import_unary(import, {tan}); }
void import_tanh(Import& import) { import_unary(import, {tanh}); }

void import_gelu(Import& import) { import_unary(import, read_gelu(import)); }
void import_hard_swish(Import& import) { import_unary(import, {hard_swish, 1.0F / 6, 0.5F}); }
void import_leaky_relu(Import& import) { import_unary(import, read_leaky_relu(import)); }

void import_celu(Import& import) {
  import_unary(import, {celu, import.attributes.real("alpha", 1)});
}

void import_elu(Import& import) { import_unary(import, {elu, import.attributes.real("alpha", 1)}); }

void import_hard_sigmoid(Import& import) {
  import_unary(import, {hard_sigmoid, import.attributes.real("alpha", 0.2F),
                        import.attributes.real("beta", 0.5F)});
}

void import_selu(Import& import) {
  import_unary(import, {elu, import.attributes.real("alpha", 1.67326319F),
                        import.attributes.real("gamma", 1.05070102F)});
}

void import_shrink(Import& import) {
  import_unary(import,
               {shrink, import.attributes.real("lambd", 0.5F), import.attributes.real("bias", 0)});
}

void import_swish(Import& import) {
  import_unary(import, {swish, import.attributes.real("alpha", 1)});
}

void import_thresholded_relu(Import& import) {
  import_unary(import, {thresholded_relu, import.attributes.real("alpha", 1)});
}

void import_geglu(Import& import) { import_gated_unit(import, read_gelu(import)); }

void import_swiglu(Import& import) {
  import_gated_unit(import, {swish, import.attributes.real("alpha", 1)});
}

void import_qlinear_sigmoid(Import& import) { import_qlinear_unary(import, {sigmoid}); }

void import_qlinear_leaky_relu(Import& import) {
  import_qlinear_unary(import, read_leaky_relu(import));
}

}  // namespace lowbit::nodes
