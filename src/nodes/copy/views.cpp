// Reshape, Flatten, Squeeze and Unsqueeze, whose output is the input's memory under a new shape.
#include "graph/equivalence.h"
#include "nodes/copy/copy.h"
#include "nodes/copy/reshape_target.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

// The output's shape follows from the input's and from a list, the optional second input. The same
// rule serves shape inference, where sizes may be unknown, and binding.
class View : public ParameterizedOp, public MovesData {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& input = node.input_type(0);
    const bool is_list_known = !node.input(1) || node.constant(1);
    std::optional<Shape> shape;
    if (input.shape && is_list_known)
      shape = output_shape(*input.shape, integers_of(node.constant(1)));
    return {{input.dtype, shape ? shape : unknown_sizes(output_rank(node))}};
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    return [this, list = integers_of(values[1])](std::span<const Shape> shapes) {
      return view_binding(output_shape(shapes[0], list).value());
    };
  }

 private:
  /// Absent only if unknown sizes leave the rank open.
  virtual std::optional<Shape> output_shape(const Shape& input, const Ints& list) const = 0;
  /// What is known when `output_shape` cannot be asked.
  virtual int64_t output_rank(const Node& /*node*/) const { return kUnknown; }
};

class Reshape final : public View, public Comparable {
 public:
  explicit Reshape(bool allow_zero) : allow_zero_(allow_zero) {}

  bool equals(const Op& other) const override {
    const auto& that = static_cast<const Reshape&>(other);
    return allow_zero_ == that.allow_zero_ && target_ == that.target_;
  }

  void simplify(Node& node) override {
    if (node.input(1) == nullptr) return;
    target_ = fixed_target(node, allow_zero_);
    if (!target_) return;
    allow_zero_ = false;
    node.release_input(1);
    node.infer();
  }

 private:
  std::optional<Shape> output_shape(const Shape& input, const Ints& given_list) const override {
    const Ints& list = target_ ? *target_ : given_list;
    const auto check = [&](bool fits) { require(fits, "cannot reshape ", input, " to ", list); };
    Shape shape = list;
    Shape rest = input;  // The sizes that are not copied as unknown ones.
    int64_t* free = nullptr;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      check(shape[axis] >= 0 || (shape[axis] == -1 && free == nullptr));
      if (shape[axis] == -1) {
        free = &(shape[axis] = 1);
      } else if (shape[axis] == 0 && !allow_zero_) {
        check(axis < input.size());
        shape[axis] = input[axis];
        if (input[axis] == kUnknown) rest[axis] = 1;
      }
    }
    Shape known = shape;
    std::erase(known, kUnknown);
    const int64_t count = known_product(rest);
    const int64_t given = element_count(known);
    const bool fits = free ? given > 0 && count % given == 0 : given == count;
    check(fits || known_product(input) == kUnknown);
    if (free) *free = fits && count != kUnknown ? count / given : kUnknown;
    return shape;
  }

  int64_t output_rank(const Node& node) const override {
    return target_ ? std::ssize(*target_) : node.input_type(1).size();
  }

  bool allow_zero_;
  std::optional<Ints> target_;  // Stands in for the second input.
};

class Flatten final : public View {
 public:
  explicit Flatten(int64_t axis) : axis_(axis) {}

 private:
  std::optional<Shape> output_shape(const Shape& input, const Ints& /*list*/) const override {
    const size_t split =
        axis_ == std::ssize(input) ? input.size() : normalize_axis(axis_, input.size());
    const std::span sizes(input);
    return Shape{known_product(sizes.first(split)), known_product(sizes.subspan(split))};
  }

  int64_t output_rank(const Node& /*node*/) const override { return 2; }

  int64_t axis_;
};

class Squeeze final : public View {
  std::optional<Shape> output_shape(const Shape& input, const Ints& axes) const override {
    if (axes.empty() && known_product(input) == kUnknown) return {};
    const std::vector<bool> listed = axis_mask(axes, input.size());
    Shape shape;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      require(!listed[axis] || input[axis] == 1 || input[axis] == kUnknown, "axis ", axis,
              " of the shape ", input, " cannot be squeezed");
      if (axes.empty() ? input[axis] != 1 : !listed[axis]) shape.push_back(input[axis]);
    }
    return shape;
  }
};

class Unsqueeze final : public View {
  std::optional<Shape> output_shape(const Shape& input, const Ints& axes) const override {
    Shape shape;
    auto size = input.begin();
    for (const bool is_new : axis_mask(axes, input.size() + axes.size())) {
      shape.push_back(is_new ? 1 : *size++);
    }
    return shape;
  }
};

}  // namespace

NewOp unsqueeze_op() { return {"Unsqueeze", std::make_unique<Unsqueeze>()}; }
NewOp reshape_op(bool allow_zero) { return {"Reshape", std::make_unique<Reshape>(allow_zero)}; }
NewOp flatten_op(int64_t axis) { return make_op<Flatten>(axis); }
NewOp squeeze_op() { return make_op<Squeeze>(); }

}  // namespace lowbit::nodes
