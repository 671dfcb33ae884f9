// Einsum, as a MatMul for each pair of operands from the left, between nodes that arrange the axes.
// So constant weights are packed once, and DQ and Q nodes around it give an integer product.
#include <algorithm>

#include "nodes/elementwise/elementwise.h"
#include "nodes/matmul/einsum_equation.h"
#include "nodes/matmul/matmul.h"
#include "nodes/shaping.h"
#include "ops/copy/movement.h"
#include "ops/copy/transpose.h"

namespace lowbit::nodes {
namespace {

// The items of `list`, which has one for each axis, under `labels`. Along a repeated label the
// sizes are equal and the strides add up.
Ints pick(std::string_view term, const Ints& list, std::string_view labels,
          bool are_strides = false) {
  const size_t dots = term.find(kEllipsis);
  require(dots == std::string::npos ? list.size() == term.size() : list.size() + 1 >= term.size(),
          "an input has rank ", list.size(), ", which does not fit its term");
  const ptrdiff_t extra = std::ssize(list) - std::ssize(term);
  Ints picked;
  for (const char label : labels) {
    const size_t first = term.find(label);
    const auto item = [&](size_t i) {
      return list.begin() + static_cast<ptrdiff_t>(i) + (i > dots ? extra : 0);
    };
    picked.insert(picked.end(), item(first), item(first + 1));
    for (size_t i = first + 1; i < term.size(); ++i) {
      if (term[i] != label) continue;
      require(
          are_strides || *item(i) == picked.back() || std::min(*item(i), picked.back()) == kUnknown,
          "a diagonal has sides of ", picked.back(), " and ", *item(i));
      if (are_strides) picked.back() += *item(i);
    }
  }
  return picked;
}

struct Operand {
  Value* value;
  std::string term;
};

// Gives the axes of `kept`, and then one for all the labels of each of `merged`.
class Arrange final : public Op, public MovesData {
 public:
  Arrange(std::string term, std::string kept, std::vector<std::string> merged)
      : term_(std::move(term)), kept_(std::move(kept)), merged_(std::move(merged)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (type.shape) type.shape = output_shape(*type.shape);
    return {type};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    std::string labels = kept_;
    for (const std::string& group : merged_) labels += group;
    return [this, labels, type = node.writes().type](std::span<const Shape> shapes) {
      if (labels == term_) return view_binding(output_shape(shapes[0]));
      const Strides strides = pick(term_, row_major_strides(shapes[0]), labels, true);
      Binding binding{ops::strided_copy_step(type, pick(term_, shapes[0], labels), strides, 0)};
      binding.step.output_shape = output_shape(shapes[0]);
      return binding;
    };
  }

 private:
  Shape output_shape(const Shape& input) const {
    Shape shape = pick(term_, input, kept_);
    for (const std::string& group : merged_)
      shape.push_back(known_product(pick(term_, input, group)));
    return shape;
  }

  std::string term_;
  std::string kept_;
  std::vector<std::string> merged_;
};

struct Contraction {
  std::string a;
  std::string b;
  std::string batch;
  std::string rows;
  std::string summed;
  std::string columns;
};

// Splits the rows and columns of a product into their labels again. It reads the shapes of the two
// operands as well.
class Unmerge final : public Op, public MovesData {
 public:
  explicit Unmerge(Contraction labels) : labels_(std::move(labels)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (type.shape && node.input_type(1).shape && node.input_type(2).shape) {
      type.shape = output_shape(*type.shape, *node.input_type(1).shape, *node.input_type(2).shape);
    } else {
      type.shape.reset();
    }
    return {type};
  }

  Need need(const Node& /*node*/, size_t input) const override {
    return input == 0 ? Need::data : Need::shape;
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      const Shape a = pick(labels_.a, shapes[1], labels_.summed);
      const Shape b = pick(labels_.b, shapes[2], labels_.summed);
      require(a == b, "the summed axes have sizes ", a, " in one input and ", b, " in another");
      return view_binding(output_shape(shapes[0], shapes[1], shapes[2]));
    };
  }

 private:
  Shape output_shape(Shape product, const Shape& a, const Shape& b) const {
    product.resize(product.size() - 2);
    for (const Shape& part :
         {pick(labels_.a, a, labels_.rows), pick(labels_.b, b, labels_.columns)}) {
      product.insert(product.end(), part.begin(), part.end());
    }
    return product;
  }

  Contraction labels_;
};

// Sums over the labels that are not `needed`, which both operands must have.
Operand contract(Builder& g, const Operand& a, const Operand& b, std::string_view needed) {
  const std::string shared = labels_in(a.term, b.term);
  const Contraction labels{a.term,
                           b.term,
                           labels_in(shared, needed),
                           labels_outside(a.term, shared),
                           labels_outside(shared, needed),
                           labels_outside(b.term, shared)};
  const auto matrices = [&](const Operand& operand, std::vector<std::string> sides) {
    return g.add(make_op<Arrange>(operand.term, labels.batch, std::move(sides)), {operand.value});
  };
  Value* left = matrices(a, {labels.rows, labels.summed});
  Value* product = matmul(g, left, matrices(b, {labels.summed, labels.columns}));
  return {g.add(make_op<Unmerge>(labels), {product, a.value, b.value}),
          labels.batch + labels.rows + labels.columns};
}

// Ones in the shape of the axes that `labels` name.
class Ones final : public Op {
 public:
  Ones(std::string term, std::string labels) : term_(std::move(term)), labels_(std::move(labels)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (type.shape) type.shape = pick(term_, *type.shape, labels_);
    return {type};
  }

  Need need(const Node& /*node*/, size_t /*input*/) const override { return Need::shape; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{ops::fill_step(type, pick(term_, shapes[0], labels_),
                                    ops::Fill(ops::filled(type, {}, 1)))};
    };
  }

 private:
  std::string term_;
  std::string labels_;
};

Operand sum_unneeded(Builder& g, const Operand& operand, std::string_view needed) {
  const std::string labels = labels_outside(operand.term, needed);
  if (labels.empty()) return operand;
  Value* ones = g.add(make_op<Ones>(operand.term, labels), {operand.value});
  return contract(g, operand, {ones, labels}, needed);
}

}  // namespace

Value* einsum(Builder& g, std::string_view spelling, const std::vector<Value*>& inputs) {
  const Equation equation = parse_equation(spelling);
  const std::vector<std::string>& terms = equation.inputs;
  require(terms.size() == inputs.size(), "the equation has ", terms.size(), " terms for ",
          inputs.size(), " inputs");
  const DType type = inputs[0]->type.dtype;
  const DType wide = is_float(type) || bit_width(type) >= 32 ? type : DType::s32;
  // What the output and the operands after each one still need.
  std::vector<std::string> later(terms.size(), equation.output);
  for (size_t i = terms.size() - 1; i > 0; --i)
    later[i - 1] = labels_outside(later[i] + terms[i], "");
  Operand result;
  for (size_t i = 0; i < terms.size(); ++i) {
    check_same_type(inputs[0], inputs[i], "an input");
    const Operand next =
        sum_unneeded(g, {cast(g, inputs[i], wide), terms[i]}, later[i] + result.term);
    result = i == 0 ? next : contract(g, result, next, later[i]);
  }
  NewOp order = make_op<Arrange>(result.term, equation.output, std::vector<std::string>());
  return cast(g, g.add(std::move(order), {result.value}), type);
}

}  // namespace lowbit::nodes
