// Operators that compute nothing from their inputs' elements.
#include <algorithm>

#include "nodes/copy/copy.h"
#include "ops/copy/movement.h"

namespace lowbit::nodes {
namespace {

class ShapeOf final : public Op {
 public:
  ShapeOf(int64_t start, int64_t end) : start_(start), end_(end) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return {{DType::s64, Shape{shape ? std::ssize(part_of(*shape)) : kUnknown}}};
  }

  Need need(const Node& /*node*/, size_t /*input*/) const override { return Need::shape; }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      const Shape sizes = part_of(shapes[0]);
      const auto run = [sizes](const ops::Buffers& buffers, Executor&) {
        std::copy(sizes.begin(), sizes.end(), static_cast<int64_t*>(buffers.outputs[0]));
      };
      return Binding{{.output_shape = {std::ssize(sizes)}, .kernel = "shape", .run = run}};
    };
  }

 private:
  Shape part_of(const Shape& shape) const {
    const AxisRange range = resolve_slice(0, std::ssize(shape), start_, end_, 1);
    return {shape.begin() + range.start, shape.begin() + range.start + range.count};
  }

  int64_t start_;
  int64_t end_;
};

void check_not_training(const Tensor* ratio, const Tensor* training) {
  if (training && training->item() != 0 && (!ratio || ratio->item() != 0)) {
    fail(ErrorCode::unsupported, "training mode is not supported");
  }
}

// Dropout passes its input on, unless its other inputs turn out to ask for training.
class Dropout final : public ParameterizedOp, public MovesData {
 public:
  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    check_not_training(values[1], values[2]);
    return [](std::span<const Shape> shapes) { return view_binding(shapes[0]); };
  }
};

class OnesLike final : public Op {
 public:
  explicit OnesLike(DType type) : type_(type) {}

  std::vector<TensorType> infer(const Node& node) const override {
    return {{type_, node.input_type(0).shape}};
  }

  Need need(const Node& /*node*/, size_t /*input*/) const override { return Need::shape; }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      return Binding{ops::fill_step(type_, shapes[0], ops::Fill(ops::filled(type_, {}, 1)))};
    };
  }

 private:
  DType type_;
};

}  // namespace

NewOp shape_op(int64_t start, int64_t end) { return make_op<ShapeOf>(start, end); }
NewOp dropout_op() { return make_op<Dropout>(); }
NewOp ones_like_op(DType type) { return make_op<OnesLike>(type); }

}  // namespace lowbit::nodes
