#include "nodes/random/random.h"

#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

class RandomNumbers final : public Op {
 public:
  RandomNumbers(DType type, ShapeFrom from, ops::Distribution distribution,
                ops::RandomStream stream)
      : type_(type), from_(from), distribution_(distribution), stream_(stream) {}

  std::vector<TensorType> infer(const Node& node) const override {
    if (from_ == ShapeFrom::like) return {{type_, node.input_type(0).shape}};
    if (node.constant(0)) return {{type_, sizes_of(node.constant(0))}};
    return {{type_, unknown_sizes(node.input_type(0).size())}};
  }

  Need need(const Node& /*node*/, size_t /*input*/) const override {
    return from_ == ShapeFrom::like ? Need::shape : Need::value;
  }
  bool is_random() const override { return true; }

  Binder prepare(const Node& /*node*/, const Values& values) const override {
    return [this, sizes = sizes_of(values[0])](std::span<const Shape> shapes) {
      const Shape& shape = from_ == ShapeFrom::like ? shapes[0] : sizes;
      return Binding{ops::random_step(type_, shape, distribution_, stream_)};
    };
  }

 private:
  DType type_;
  ShapeFrom from_;
  ops::Distribution distribution_;
  ops::RandomStream stream_;
};

class Multinomial final : public Op {
 public:
  Multinomial(int64_t samples, ops::RandomStream stream) : samples_(samples), stream_(stream) {
    require(samples > 0, "the sample size is ", samples, ", but must be positive");
  }

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32, DType::f64}, "the input");
    return {{DType::s64, Shape{node.input_type(0).dimension(0), samples_}}};
  }

  bool is_random() const override { return true; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.input_type(0).dtype](std::span<const Shape> shapes) {
      return Binding{ops::multinomial_step(type, shapes[0], samples_, stream_)};
    };
  }

 private:
  int64_t samples_;
  ops::RandomStream stream_;
};

}  // namespace

NewOp random_op(DType type, ShapeFrom from, ops::Distribution distribution,
                ops::RandomStream stream) {
  return make_op<RandomNumbers>(type, from, distribution, stream);
}

NewOp multinomial_op(int64_t samples, ops::RandomStream stream) {
  return make_op<Multinomial>(samples, stream);
}

}  // namespace lowbit::nodes
