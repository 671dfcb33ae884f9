// Nodes that make a tensor from a few numbers: ConstantOfShape, Range, Size, EyeLike and OneHot.
#include "ops/copy/generators.h"
#include "nodes/copy/copy.h"
#include "nodes/shaping.h"
#include "ops/copy/movement.h"

namespace lowbit::nodes {
namespace {

using ops::Fill;

class ConstantOfShape final : public Op {
 public:
  explicit ConstantOfShape(const Tensor& value) : type_(value.dtype()), fill_(value) {}

  std::vector<TensorType> infer(const Node& node) const override {
    if (node.constant(0)) return {{type_, sizes_of(node.constant(0))}};
    return {{type_, unknown_sizes(node.input_type(0).size())}};
  }

  Need need(const Node& /*node*/, size_t /*input*/) const override { return Need::value; }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    return [this, shape = sizes_of(values[0])](std::span<const Shape> /*shapes*/) {
      return Binding{ops::fill_step(type_, shape, fill_)};
    };
  }

 private:
  DType type_;
  Fill fill_;
};

class Range final : public ComputedOp {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    return {{node.input_type(0).dtype, Shape{kUnknown}}};
  }

 private:
  Tensor compute(const Values& values) const override {
    const int64_t start = integer_of(*values[0], "the start");
    const int64_t limit = integer_of(*values[1], "the limit");
    const int64_t delta = integer_of(*values[2], "the delta");
    require(values[2]->item() != 0, "the delta is zero");
    const DType type = values[0]->dtype();
    Tensor wide = is_float(type)
                      ? ops::real_range(values[0]->item(), values[1]->item(), values[2]->item())
                      : ops::integer_range(start, limit, delta);
    if (wide.dtype() == type) return wide;
    Tensor result = Tensor::empty(type, wide.shape());
    ops::cast_elements(wide, type, result.raw_data());
    return result;
  }
};

class Size final : public Op {
 public:
  std::vector<TensorType> infer(const Node& /*node*/) const override {
    return {{DType::s64, Shape{}}};
  }

  Need need(const Node& /*node*/, size_t /*input*/) const override { return Need::shape; }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [](std::span<const Shape> shapes) {
      const int64_t count = element_count(shapes[0]);
      return Binding{ops::fill_step(DType::s64, {}, Fill(&count, sizeof count))};
    };
  }
};

class EyeLike final : public Op {
 public:
  EyeLike(DType type, int64_t diagonal) : type_(type), diagonal_(diagonal) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {{type_, node.input_type(0).shape}};
  }

  Need need(const Node& /*node*/, size_t /*input*/) const override { return Need::shape; }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this, one = Fill(ops::filled(type_, {}, 1))](std::span<const Shape> shapes) {
      const Shape& shape = shapes[0];
      require(shape.size() == 2, "the input has shape ", shape, ", but must be a matrix");
      return Binding{ops::diagonal_step(type_, shape, diagonal_, one)};
    };
  }

 private:
  DType type_;
  int64_t diagonal_;
};

class OneHot final : public ParameterizedOp {
 public:
  explicit OneHot(int64_t axis) : axis_(axis) {}

  std::vector<TensorType> infer(const Node& node) const override {
    std::optional<Shape> shape = node.input_type(0).shape;
    if (shape)
      shape = with_depth(*shape, node.constant(1) ? depth_of(*node.constant(1)) : kUnknown);
    return {{node.input_type(2).dtype, shape}};
  }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    require(values[2]->size() == 2, "the values have shape ", values[2]->shape(),
            ", but must be a pair");
    const Tensor pair = values[2]->reshape({2});
    return [this, depth = depth_of(*values[1]), type = pair.dtype(), off = Fill(pair[0]),
            on = Fill(pair[1])](std::span<const Shape> shapes) {
      const size_t axis = normalize_axis(axis_, shapes[0].size() + 1);
      return Binding{ops::one_hot_step(type, with_depth(shapes[0], depth), axis, off, on)};
    };
  }

 private:
  static int64_t depth_of(const Tensor& value) {
    const int64_t depth = integer_of(value, "the depth");
    require(depth >= 0, "the depth is ", depth);
    return depth;
  }

  Shape with_depth(Shape shape, int64_t depth) const {
    const auto axis = static_cast<ptrdiff_t>(normalize_axis(axis_, shape.size() + 1));
    shape.insert(shape.begin() + axis, depth);
    return shape;
  }

  int64_t axis_;
};

}  // namespace

NewOp fill_op(const Tensor& element) { return make_op<ConstantOfShape>(element); }
NewOp range_op() { return make_op<Range>(); }
NewOp size_op() { return make_op<Size>(); }
NewOp eye_like_op(DType type, int64_t diagonal) { return make_op<EyeLike>(type, diagonal); }
NewOp one_hot_op(int64_t axis) { return make_op<OneHot>(axis); }

}  // namespace lowbit::nodes
