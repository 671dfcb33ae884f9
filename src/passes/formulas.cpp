// Finds layer and RMS normalisation, GELU, softmax and log-softmax that an exporter has written as
// separate nodes, and replaces each by one node. A pattern is matched backwards from its last node.
// Intermediate values that have other readers stay in the graph.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "nodes/elementwise/elementwise.h"
#include "nodes/reduce/reduce.h"
#include "passes/matching.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

// The base, if `value` is its power with this exponent.
Value* base_of(const Value* value, double exponent) {
  for (const auto [base, power] : operands_of(value, Function::power)) {
    if (constant_beside(*power, *base) == exponent) return base;
  }
  return nullptr;
}

Value* squared_in(const Value* value) {
  const Node* product = computed_by(value, Function::multiply);
  return product && product->input(0) == product->input(1) ? product->input(0) : base_of(value, 2);
}

Value* under_root(const Value* value) {
  Value* argument = argument_of(value, Function::sqrt);
  return argument ? argument : base_of(value, 0.5);
}

Value* under_inverse_root(const Value* value) {
  if (const Value* root = argument_of(value, Function::reciprocal)) return under_root(root);
  for (const auto [one, root] : operands_of(value, Function::divide)) {
    if (constant_beside(*one, *root) == 1) return under_root(root);
  }
  return base_of(value, -0.5);
}

// `x`, if `value` is `x - reduction(x)` along these axes.
Value* before_subtracting(const Value* value, Function reduction, const Ints& axes) {
  for (const auto [x, reduced] : operands_of(value, Function::subtract)) {
    if (argument_of(reduced, reduction) == x && axes_of(reduced, reduction) == axes) return x;
  }
  return nullptr;
}

// `last` divides `numerator` by the square root of `radicand`.
bool replace_normalization(Graph& graph, Node& last, Value* numerator, const Value* radicand) {
  for (const auto [variance, added] : operands_of(radicand, Function::add)) {
    const std::optional<double> epsilon = constant_beside(*added, *variance);
    const std::optional<Ints> axes = axes_of(variance, Function::mean);
    if (!epsilon || !axes || axes->front() != -std::ssize(*axes)) continue;
    const Value* deviation = squared_in(argument_of(variance, Function::mean));
    Value* x = before_subtracting(numerator, Function::mean, *axes);
    const bool centers = x != nullptr && x == before_subtracting(deviation, Function::mean, *axes);
    if (!centers && deviation != numerator) continue;
    const ops::NormalizationSpec spec{
        .axis = axes->front(), .epsilon = static_cast<float>(*epsilon), .centers = centers};
    replace_formula(graph, last, normalization_op(spec), centers ? x : numerator);
    return true;
  }
  return false;
}

// The statistics of `x`, if `factor` is `1 / sqrt(variance + epsilon)` about this mean.
std::optional<ops::NormalizationSpec> about_mean(const Value* x, const Value* mean,
                                                 const Value* factor) {
  const std::optional<Ints> axes = axes_of(mean, Function::mean);
  if (!axes || axes->front() != -std::ssize(*axes) || argument_of(mean, Function::mean) != x)
    return {};
  for (const auto [variance, added] : operands_of(under_inverse_root(factor), Function::add)) {
    const std::optional<double> epsilon = constant_beside(*added, *variance);
    const Value* deviation = squared_in(argument_of(variance, Function::mean));
    if (epsilon && axes_of(variance, Function::mean) == axes &&
        before_subtracting(deviation, Function::mean, *axes) == x) {
      return {{.axis = axes->front(), .epsilon = static_cast<float>(*epsilon)}};
    }
  }
  return {};
}

// `last` is `x * factor + (shift - mean * factor)`, where the factor may include a constant scale.
bool replace_expanded_normalization(Graph& graph, Node& last, Operands scaled, Value* mean,
                                    Value* shift) {
  const auto [x, factor] = scaled;
  std::vector<Operands> readings = operands_of(factor, Function::multiply);
  readings.push_back({factor, nullptr});
  for (const auto [inverse_root, scale] : readings) {
    const std::optional<ops::NormalizationSpec> spec = about_mean(x, mean, inverse_root);
    if (!spec) continue;
    Builder g(graph, last.origin);
    const auto in_place = [&](Value* added) {
      graph.move_before(*added->producer, last);
      return added;
    };
    Value* result = in_place(g.add(normalization_op(*spec), {x}));
    if (scale) result = in_place(apply(g, ops::BinaryFunction::multiply, result, scale));
    if (constant_beside(*shift, *x) != 0)
      result = in_place(apply(g, ops::BinaryFunction::add, result, shift));
    graph.replace(last, *result);
    return true;
  }
  return false;
}

// TensorFlow's converters multiply `(x - mean) * factor + shift` out.
bool recognize_expanded_normalization(Graph& graph, Node& last) {
  for (const auto [product, offset] : operands_of(&last.output(), Function::add)) {
    const Node* difference = computed_by(offset, Function::subtract);
    if (difference == nullptr || last.output().type.dtype != DType::f32) continue;
    for (const auto [x, factor] : operands_of(product, Function::multiply)) {
      for (const auto [mean, other] : operands_of(difference->input(1), Function::multiply)) {
        if (other == factor &&
            replace_expanded_normalization(graph, last, {x, factor}, mean, difference->input(0))) {
          return true;
        }
      }
    }
  }
  return false;
}

bool recognize_normalization(Graph& graph, Node& last) {
  for (const auto [x, root] : operands_of(&last.output(), Function::divide)) {
    if (replace_normalization(graph, last, x, under_root(root))) return true;
  }
  for (const auto [x, factor] : operands_of(&last.output(), Function::multiply)) {
    if (replace_normalization(graph, last, x, under_inverse_root(factor))) return true;
  }
  return false;
}

// `exp(shifted) / sum(exp(shifted))` or `shifted - log(sum(exp(shifted)))`, for `x - max(x)`.
bool recognize_softmax(Graph& graph, Node& last) {
  const bool takes_log = function_of(last) == Function::subtract;
  if (!takes_log && function_of(last) != Function::divide) return false;
  const Value* sum = takes_log ? argument_of(last.input(1), Function::log) : last.input(1);
  const Value* terms = argument_of(sum, Function::sum);
  const Value* shifted = argument_of(terms, Function::exp);
  const std::optional<Ints> axes = axes_of(sum, Function::sum);
  if (!axes || axes->size() != 1 || last.input(0) != (takes_log ? shifted : terms)) return false;
  Value* x = before_subtracting(shifted, Function::max, *axes);
  if (x != nullptr) replace_formula(graph, last, softmax_op({axes->front()}, takes_log), x);
  return x != nullptr;
}

// Exporters group GELU's factors in many ways. So instead of matching each way, this expands the
// expression into a polynomial in `x` and in the "gate", the result of its erf or tanh, and
// compares the coefficients.
class Expansion {
 public:
  /// The coefficients of 1, x, x^2 and x^3, and of the same times the gate.
  using Polynomial = std::array<double, 8>;
  static constexpr size_t kGate = 4;

  explicit Expansion(const Value& x) : x_(x) {}

  const Node* gate() const { return gate_; }

  /// Up to the rounding of the constants.
  bool equals(const Value& value, const Polynomial& expected) {
    const std::optional<Polynomial> found = expand(value, kDepth);
    const double tolerance = has_halves_ ? 1e-3 : 1e-6;
    return found &&
           std::equal(found->begin(), found->end(), expected.begin(),
                      [&](double a, double b) { return std::abs(a - b) <= tolerance * b; });
  }

 private:
  static constexpr int kDepth = 5;

  std::optional<Polynomial> expand(const Value& value, int depth) {
    if (&value == &x_) return Polynomial{0, 1};
    has_halves_ |= value.was_half;
    if (const std::optional<double> constant = constant_beside(value, x_)) return {{*constant}};
    if (depth == 0 || value.producer == nullptr) return {};
    if (base_of(&value, 2) == &x_) return Polynomial{0, 0, 1};
    if (base_of(&value, 3) == &x_) return Polynomial{0, 0, 0, 1};
    const Node& node = *value.producer;
    const Function function = function_of(node);
    if ((function == Function::erf || function == Function::tanh) && (!gate_ || gate_ == &node)) {
      gate_ = &node;
      return Polynomial{0, 0, 0, 0, 1};
    }
    if (function != Function::add && function != Function::multiply &&
        function != Function::divide) {
      return {};
    }
    std::optional<Polynomial> a = expand(*node.input(0), depth - 1);
    const std::optional<Polynomial> b = a ? expand(*node.input(1), depth - 1) : a;
    if (!b || (function == Function::divide && !node.constant(1))) return {};
    if (function == Function::multiply) return product(*a, *b);
    if (function == Function::divide) return product(*a, {1 / b->front()});
    for (size_t i = 0; i < a->size(); ++i) (*a)[i] += (*b)[i];
    return a;
  }

  static std::optional<Polynomial> product(const Polynomial& a, const Polynomial& b) {
    Polynomial result = {};
    for (size_t i = 0; i < a.size(); ++i) {
      for (size_t j = 0; j < b.size(); ++j) {
        if (a[i] * b[j] == 0) continue;
        if (i % kGate + j % kGate >= kGate || i + j >= result.size()) return {};
        result[i + j] += a[i] * b[j];
      }
    }
    return result;
  }

  const Value& x_;
  const Node* gate_ = nullptr;
  bool has_halves_ = false;
};

std::optional<ops::UnaryFunction> gelu_form(const Value& result, const Value& x) {
  Expansion expansion(x);
  if (!expansion.equals(result, {0, 0.5, 0, 0, 0, 0.5})) return {};
  const Value& argument = *expansion.gate()->input(0);
  if (function_of(*expansion.gate()) == Function::erf) {
    if (expansion.equals(argument, {0, 1 / std::numbers::sqrt2})) return ops::UnaryFunction::gelu;
    return {};
  }
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (expansion.equals(argument, {0, slope, 0, slope * 0.044715})) {
    return ops::UnaryFunction::gelu_tanh;
  }
  return {};
}

bool scales(const Node* node) {
  return node &&
         (function_of(*node) == Function::multiply || function_of(*node) == Function::divide);
}

// `x` is a factor of the last product, or of one of its factors.
void recognize_gelu(Graph& graph, Node& last) {
  std::vector<Value*> factors = {last.input(0), last.input(1)};
  for (size_t i = 0; i < 2; ++i) {
    const Node* inner = last.input(i)->producer;
    if (scales(inner)) factors.insert(factors.end(), {inner->input(0), inner->input(1)});
  }
  for (Value* x : factors) {
    if (const std::optional<ops::UnaryFunction> form = gelu_form(last.output(), *x)) {
      return replace_formula(graph, last, named("Gelu", unary_op({*form})), x);
    }
  }
}

}  // namespace

void recognize_formulas(Graph& graph) {
  graph.for_each([&](Node& last) {
    if (recognize_softmax(graph, last) || recognize_expanded_normalization(graph, last)) return;
    if (!scales(&last) || last.output().type.dtype != DType::f32) return;
    if (recognize_normalization(graph, last)) return;
    recognize_gelu(graph, last);
  });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
