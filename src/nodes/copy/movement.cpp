// Concat, Gather and Slice.
#include <algorithm>

#include "nodes/copy/copy.h"
#include "nodes/shaping.h"
#include "ops/copy/movement.h"

namespace lowbit::nodes {
namespace {

class Concat final : public Op, public MovesData, public AnyLayout {
 public:
  explicit Concat(int64_t axis) : axis_(axis) {}

  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    for (size_t i = 1; i < node.input_count(); ++i) {
      check_same_type(node.input(0), node.input(i), "an input");
      if (type.shape) append(*type.shape, node.input_type(i));
    }
    return {type};
  }

  size_t moved_inputs(const Node& node) const override { return node.input_count(); }
  size_t layout_inputs(const Node& node) const override { return node.input_count(); }

  std::optional<AxisOrder> adopt_layout(const Node& node, const AxisOrder& order) override {
    for (size_t i = 0; i < node.input_count(); ++i) {
      if (!node.input_type(i).has_rank(order.size())) return {};
    }
    axis_ = moved_axis(axis_, order);
    return order;
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [axis = axis_, type = node.input_type(0).dtype](std::span<const Shape> shapes) {
      return Binding{ops::concat_step(type, shapes, axis)};
    };
  }

 private:
  void append(Shape& shape, const TensorType& input) const {
    int64_t& length = shape[normalize_axis(axis_, shape.size())];
    const int64_t more = input.dimension(axis_);
    length = length == kUnknown || more == kUnknown ? kUnknown : checked_add(length, more);
  }

  int64_t axis_;
};

class Gather final : public Op, public MovesData {
 public:
  explicit Gather(int64_t axis) : axis_(axis) {}

  int64_t axis() const { return axis_; }

  std::vector<TensorType> infer(const Node& node) const override {
    check_index_type(node.input(1), "the indices");
    TensorType type = node.input_type(0);
    const std::optional<Shape>& indices = node.input_type(1).shape;
    if (!type.shape || !indices) return {{type.dtype}};
    type.shape = ops::gathered_shape(*type.shape, *indices, axis_);
    return {type};
  }

  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [axis = axis_, type = node.input_type(0).dtype,
            index_type = node.input_type(1).dtype](std::span<const Shape> shapes) {
      return Binding{ops::gather_step(type, shapes[0], index_type, shapes[1], axis)};
    };
  }

 private:
  int64_t axis_;
};

class Slice final : public ParameterizedOp, public MovesData, public KeepsModelAxes {
 public:
  std::vector<TensorType> infer(const Node& node) const override {
    TensorType type = node.input_type(0);
    if (!type.shape) return {type};
    Shape& shape = *type.shape;
    if (const std::optional<Values> values = constant_values(node)) {
      for (const AxisRange& range : ranges_of(lists_of(*values), shape)) {
        if (shape[range.axis] != kUnknown) shape[range.axis] = range.count;
      }
    } else if (node.constant(3)) {
      for (const int64_t axis : integers_of(node.constant(3))) {
        shape[stored_axis(axis, shape.size())] = kUnknown;
      }
    } else {
      std::fill(shape.begin(), shape.end(), kUnknown);
    }
    return {type};
  }

  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& values) const override {
    return [this, lists = lists_of(values),
            type = node.input_type(0).dtype](std::span<const Shape> shapes) {
      return Binding{ops::slice_step(type, shapes[0], ranges_of(lists, shapes[0]))};
    };
  }

 private:
  struct Lists {
    Ints starts;
    Ints ends;
    Ints axes;
    Ints steps;
  };

  static Lists lists_of(const Values& values) {
    Lists lists{integers_of(values[1]), integers_of(values[2]), integers_of(values[3]),
                integers_of(values[4])};
    const size_t count = lists.starts.size();
    for (size_t i = 0; !values[3] && i < count; ++i) lists.axes.push_back(static_cast<int64_t>(i));
    if (!values[4]) lists.steps.assign(count, 1);
    require(lists.ends.size() == count && lists.axes.size() == count && lists.steps.size() == count,
            "the starts, ends, axes and steps differ in length");
    return lists;
  }

  std::vector<AxisRange> ranges_of(const Lists& lists, const Shape& shape) const {
    axis_mask(lists.axes, shape.size());
    std::vector<AxisRange> ranges;
    for (size_t i = 0; i < lists.axes.size(); ++i) {
      const size_t axis = stored_axis(lists.axes[i], shape.size());
      const int64_t size = std::max<int64_t>(shape[axis], 0);
      // Unlike in Python, a start before the axis moves onto it when stepping backwards too.
      const int64_t start = std::max(lists.starts[i], -size);
      ranges.push_back(resolve_slice(axis, size, start, lists.ends[i], lists.steps[i]));
    }
    return ranges;
  }
};

}  // namespace

NewOp gather_op(int64_t axis) { return {"Gather", std::make_unique<Gather>(axis)}; }
NewOp concat_op(int64_t axis) { return make_op<Concat>(axis); }
NewOp slice_op() { return make_op<Slice>(); }

std::optional<int64_t> gather_axis(const Node* node) {
  const auto* gather = op_as<Gather>(node);
  return gather ? std::optional(gather->axis()) : std::nullopt;
}

}  // namespace lowbit::nodes
