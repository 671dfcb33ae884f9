// Trilu, ReverseSequence and TensorScatter, which treat each position of a sequence in its own way.
#include "ops/copy/sequences.h"
#include "nodes/copy/copy.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

class Trilu final : public ParameterizedOp {
 public:
  explicit Trilu(bool is_upper) : is_upper_(is_upper) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& node, const Values& values) const override {
    const int64_t diagonal = values[1] ? integer_of(*values[1], "the diagonal") : 0;
    return [this, diagonal, type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{ops::triangle_step(type, shapes[0], diagonal, is_upper_)};
    };
  }

 private:
  bool is_upper_;
};

class ReverseSequence final : public Op, public MovesData {
 public:
  explicit ReverseSequence(bool batch_leads) : batch_leads_(batch_leads) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{ops::reverse_sequences_step(type, shapes[0], shapes[1], batch_leads_)};
    };
  }

 private:
  bool batch_leads_;
};

class TensorScatter final : public Op, public MovesData {
 public:
  TensorScatter(int64_t axis, bool is_circular) : axis_(axis), is_circular_(is_circular) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  size_t moved_inputs(const Node& /*node*/) const override { return 2; }
  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{.step = ops::cache_update_step(type, shapes, axis_, is_circular_),
                     .overwritable = kFirstOperand};
    };
  }

 private:
  int64_t axis_;
  bool is_circular_;
};

}  // namespace

NewOp triangle_op(bool is_upper) { return make_op<Trilu>(is_upper); }
NewOp reverse_sequences_op(bool batch_leads) { return make_op<ReverseSequence>(batch_leads); }
NewOp cache_update_op(int64_t axis, bool is_circular) {
  return make_op<TensorScatter>(axis, is_circular);
}

}  // namespace lowbit::nodes
