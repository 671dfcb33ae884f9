// Trilu, ReverseSequence and TensorScatter, which treat each position of a sequence in its own way.
#include "ops/copy/sequences.h"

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

void import_trilu(Import& import) {
  check_index_type(import.optional_input(1), "the diagonal");
  import.emit(import.make<Trilu>(import.attributes.flag("upper", true)),
              {import.input(0), import.optional_input(1)});
}

void import_reverse_sequence(Import& import) {
  const Ints axes = {import.attributes.integer("batch_axis", 1),
                     import.attributes.integer("time_axis", 0)};
  require(axes == Ints{0, 1} || axes == Ints{1, 0}, "the batch and time axes are ", axes,
          ", but must be 0 and 1 in either order");
  check_type(import.input(1), {DType::s64}, "the lengths");
  import.emit(import.make<ReverseSequence>(axes[0] == 0), {import.input(0), import.input(1)});
}

void import_tensor_scatter(Import& import) {
  check_same_type(import.input(0), import.input(1), "the update");
  check_type(import.optional_input(2), {DType::s64}, "the write indices");
  const bool is_circular = read_choice(import.attributes, "mode", {"linear", "circular"}) == 1;
  import.emit(import.make<TensorScatter>(import.attributes.integer("axis", -2), is_circular),
              {import.input(0), import.input(1), import.optional_input(2)});
}

}  // namespace lowbit::nodes
