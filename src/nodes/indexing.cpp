// GatherElements, GatherND, Scatter, ScatterElements, ScatterND, NonZero and Compress.
#include "ops/copy/indexing.h"

#include <algorithm>

#include "nodes/cast.h"
#include "nodes/movement.h"
#include "nodes/shaping.h"
#include "nodes/views.h"

namespace lowbit::nodes {
namespace {

using ops::Combine;

struct IndexForm {
  bool names_slices;
  int64_t axis;  // For slices, the number of batch axes.

  ops::Addressing address(std::span<const Shape> shapes) const {
    return names_slices ? ops::address_slices(shapes[0], shapes[1], axis)
                        : ops::address_elements(shapes[0], shapes[1], axis);
  }
};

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
      return Binding{ops::gather_items_step(type, index_type, form.address(shapes))};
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
      ops::Addressing addressing = form_.address(shapes);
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

// Takes booleans.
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

void import_scatter_items(Import& import, IndexForm form) {
  const auto combine = read_enum<Combine>(import.attributes, "reduction",
                                          {"none", "add", "mul", "max", "min", "mean"});
  check_same_type(import.input(0), import.input(2), "the updates");
  const DType type = import.input(0)->type.dtype;
  const DType wide = combine == Combine::replace ? type : combining_type(type);
  Value* result = import.add(
      import.make<ScatterItems>(form, combine),
      {cast(import, import.input(0), wide), import.input(1), cast(import, import.input(2), wide)});
  import.set_output(0, cast(import, result, type));
}

Value* flattened(Import& import, Value* value) {
  return import.add(reshape_op(), {value, import.constant(ops::vector_tensor(Ints{-1}))});
}

}  // namespace

void import_gather_elements(Import& import) {
  import.emit(import.make<GatherItems>(IndexForm{false, import.attributes.integer("axis", 0)}),
              {import.input(0), import.input(1)});
}

void import_gather_nd(Import& import) {
  import.emit(import.make<GatherItems>(IndexForm{true, import.attributes.integer("batch_dims", 0)}),
              {import.input(0), import.input(1)});
}

void import_scatter_elements(Import& import) {
  import_scatter_items(import, {false, import.attributes.integer("axis", 0)});
}

void import_scatter_nd(Import& import) { import_scatter_items(import, {true, 0}); }

void import_non_zero(Import& import) {
  import.emit(import.make<NonZero>(), {cast(import, import.input(0), DType::boolean)});
}

void import_compress(Import& import) {
  Value* condition = import.input(1);
  check_type(condition, {DType::boolean}, "the condition");
  require(!condition->type.shape || condition->type.has_rank(1), "the condition must be a vector");
  const std::optional<int64_t> axis = import.attributes.find<int64_t>("axis");
  Value* data = axis ? import.input(0) : flattened(import, import.input(0));
  Value* indices = import.add(import.make<NonZero>(), {flattened(import, condition)});
  import.emit(gather_op(axis.value_or(0)), {data, flattened(import, indices)});
}

}  // namespace lowbit::nodes
