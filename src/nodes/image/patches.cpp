#include "nodes/image/patches.h"

#include <algorithm>

#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

class ColumnSum final : public ParameterizedOp {
 public:
  explicit ColumnSum(ops::Window window) : window_(std::move(window)) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& columns = node.input_type(0);
    const int64_t axes = node.input_type(1).size();
    std::optional<Shape> shape =
        node.constant(1) ? sizes_of(node.constant(1)) : unknown_sizes(axes);
    if (shape) shape->insert(shape->begin(), {columns.dimension(0), kUnknown});
    if (shape && node.constant(2) && columns.dimension(1) != kUnknown) {
      (*shape)[1] =
          columns.dimension(1) / std::max<int64_t>(element_count(sizes_of(node.constant(2))), 1);
    }
    return {{columns.dtype, shape}};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    ops::Window window = window_;
    window.kernel = sizes_of(values[2]);
    return [window, type = node.input_type(0).dtype,
            image = sizes_of(values[1])](std::span<const Shape> shapes) {
      return Binding{ops::column_sum_step(type, window, image, shapes[0])};
    };
  }

 private:
  ops::Window window_;
};

class DeformedPatches final : public Op {
 public:
  explicit DeformedPatches(ops::DeformationSpec spec) : spec_(std::move(spec)) {
    ops::check_window(spec_.window);
    require(spec_.groups > 0 && spec_.offset_groups > 0, "there are ", spec_.groups, " groups and ",
            spec_.offset_groups, " offset groups");
  }

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& image = node.input_type(0);
    Shape shape = {image.dimension(0)};
    for (int64_t axis = 0; axis < std::ssize(spec_.window.kernel); ++axis) {
      shape.push_back(node.input_type(1).dimension(axis + 2));
    }
    shape.push_back(known_product(Shape{image.dimension(-1), element_count(spec_.window.kernel)}));
    return {{image.dtype, shape}};
  }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.input_type(0).dtype](std::span<const Shape> shapes) {
      return Binding{ops::deformed_patches_step(type, spec_, shapes)};
    };
  }

 private:
  ops::DeformationSpec spec_;
};

class Unpool final : public Op {
 public:
  explicit Unpool(ops::Window window) : window_(std::move(window)) {
    const size_t axes = window_.kernel.size();
    const auto is_valid = [](const Ints& list, size_t count, int64_t least) {
      return list.empty() || (list.size() == count && std::ranges::min(list) >= least);
    };
    require(is_valid(window_.kernel, axes, 1) && is_valid(window_.strides, axes, 1) &&
                is_valid(window_.padding, 2 * axes, 0),
            "the kernel ", window_.kernel, ", strides ", window_.strides, " and padding ",
            window_.padding, " make no window");
  }

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& input = node.input_type(0);
    if (node.constant(2)) return {{input.dtype, sizes_of(node.constant(2))}};
    if (input.shape && !node.input(2)) return {{input.dtype, unpooled(*input.shape)}};
    return {{input.dtype, unknown_sizes(std::ssize(window_.kernel) + 2)}};
  }

  Need need(const Node& /*node*/, size_t input) const override {
    return input < 2 ? Need::data : Need::value;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    const auto given = values[2] ? std::optional(sizes_of(values[2])) : std::nullopt;
    return [this, given, type = node.input_type(0).dtype](std::span<const Shape> shapes) {
      const Shape& input = shapes[0];
      const Shape output = given ? *given : unpooled(input);
      check_window_rank(input);
      check_window_rank(output);
      return Binding{ops::unpool_step(type, shapes, output)};
    };
  }

 private:
  void check_window_rank(const Shape& shape) const {
    require(shape.size() == window_.kernel.size() + 2, "the shape ", shape,
            " does not suit a window over ", window_.kernel.size(), " spatial axes");
  }

  Shape unpooled(Shape shape) const {
    check_window_rank(shape);
    const size_t axes = window_.kernel.size();
    for (size_t i = 0; i < axes; ++i) {
      int64_t& size = shape[i + 2];
      if (size == kUnknown) continue;
      size = checked_mul(size - 1, window_.strides.empty() ? 1 : window_.strides[i]);
      size = checked_add(size, window_.kernel[i]);
      const int64_t padding =
          window_.padding.empty() ? 0 : checked_add(window_.padding[i], window_.padding[i + axes]);
      require(size >= padding, "the padding is larger than the output");
      size -= padding;
    }
    return shape;
  }

  ops::Window window_;
};

class AffineGrid final : public ParameterizedOp {
 public:
  explicit AffineGrid(bool aligns_corners) : aligns_corners_(aligns_corners) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& matrices = node.input_type(0);
    std::optional<Shape> shape =
        node.constant(1) ? sizes_of(node.constant(1)) : unknown_sizes(node.input_type(1).size());
    if (!shape || shape->size() < 2) return {{matrices.dtype}};
    shape->erase(shape->begin() + 1);
    shape->push_back(std::ssize(*shape) - 1);
    return {{matrices.dtype, shape}};
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return [this, type = node.input_type(0).dtype,
            size = sizes_of(values[1])](std::span<const Shape> shapes) {
      return Binding{ops::affine_grid_step(type, shapes[0], size, aligns_corners_)};
    };
  }

 private:
  bool aligns_corners_;
};

}  // namespace

NewOp column_sum_op(ops::Window window) { return make_op<ColumnSum>(std::move(window)); }
NewOp deformed_patches_op(ops::DeformationSpec spec) {
  return make_op<DeformedPatches>(std::move(spec));
}
NewOp unpool_op(ops::Window window) { return make_op<Unpool>(std::move(window)); }
NewOp affine_grid_op(bool aligns_corners) { return make_op<AffineGrid>(aligns_corners); }

}  // namespace lowbit::nodes
