// Nodes that gather or scatter by lists of coordinates, and NonZero, which makes such a list.

#include "ops/copy/indexing.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

using ops::Combine;

ops::Addressing address(IndexForm form, std::span<const Shape> shapes) {
  return form.names_slices ? ops::address_slices(shapes[0], shapes[1], form.axis)
                           : ops::address_elements(shapes[0], shapes[1], form.axis);
}

class GatherItems final : public Op, public MovesData {
 public:
  explicit GatherItems(IndexForm form) : form_(form) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(1), "the indices");
    const TensorType& data = node.input_type(0);
    std::optional<Shape> shape = node.input_type(1).shape;
    if (!form_.names_slices) return {{data.dtype, shape}};
    const int64_t depth = node.input_type(1).dimension(-1);
    if (!data.shape || depth == kUnknown || form_.axis < 0 ||
        form_.axis > std::ssize(*data.shape) - depth) {
      return {{data.dtype}};
    }
    shape->pop_back();
    shape->insert(shape->end(), data.shape->begin() + form_.axis + depth, data.shape->end());
    return {{data.dtype, shape}};
  }

  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [form = form_, type = node.writes().type,
            index_type = node.input_type(1).dtype](std::span<const Shape> shapes) {
      return Binding{ops::gather_items_step(type, index_type, address(form, shapes))};
    };
  }

 private:
  IndexForm form_;
};

class ScatterItems final : public Op {
 public:
  ScatterItems(IndexForm form, Combine combine) : form_(form), combine_(combine) {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(1), "the indices");
    return {node.input_type(0)};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type,
            index_type = node.input_type(1).dtype](std::span<const Shape> shapes) {
      ops::Addressing addressing = address(form_, shapes);
      require(shapes[2] == addressing.items, "the updates have shape ", shapes[2],
              ", but the indices ask for ", addressing.items);
      return Binding{
          .step = ops::scatter_items_step(type, index_type, std::move(addressing), combine_),
          .overwritable = kFirstOperand};
    };
  }

 private:
  IndexForm form_;
  Combine combine_;
};

class NonZero final : public ComputedOp {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return {{DType::s64, Shape{shape ? std::ssize(*shape) : kUnknown, kUnknown}}};
  }

 private:
  Tensor compute(const Values& values) const override { return ops::true_coordinates(*values[0]); }
};

DType combining_type(DType type) {
  if (is_float(type)) return type == DType::f64 ? type : DType::f32;
  return type == DType::u64 ? type : DType::s64;
}

}  // namespace

NewOp gather_items_op(IndexForm form) { return make_op<GatherItems>(form); }
NewOp non_zero_op() { return make_op<NonZero>(); }

Value* scatter(Builder& g, Value* data, Value* indices, Value* updates, IndexForm form,
               Combine combine) {
  check_same_type(data, updates, "the updates");
  const DType type = data->type.dtype;
  const DType wide = combine == Combine::replace ? type : combining_type(type);
  return cast(g,
              g.add(make_op<ScatterItems>(form, combine),
                    {cast(g, data, wide), indices, cast(g, updates, wide)}),
              type);
}

}  // namespace lowbit::nodes
