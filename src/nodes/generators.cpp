// ConstantOfShape, Range, Size, EyeLike and OneHot.
#include "ops/copy/generators.h"

#include "nodes/cast.h"
#include "nodes/shaping.h"
#include "ops/copy/movement.h"
#include "tensor/packed.h"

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

// The inputs are s64 indices, the depth, and the values for off and on.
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

void import_constant_of_shape(Import& import) {
  check_index_type(import.input(0), "the shape");
  const std::optional<Tensor> value = import.attributes.find<Tensor>("value");
  Tensor element = value ? *value : ops::filled(DType::f32, {}, 0);
  const DType type = element.dtype();
  if (is_sub_byte(type)) element = ops::filled(unpacked_type(type), {}, element.item());
  Value* result = import.add(import.make<ConstantOfShape>(element), {import.input(0)});
  import.set_output(0, cast(import, result, type));
}

void import_range(Import& import) {
  using enum DType;
  import.attributes.ignore("stash_type");  // Every float range is computed in f64.
  check_type(import.input(0), {f32, f16, f64, s16, s32, s64}, "the start");
  check_same_type(import.input(0), import.input(1), "the limit");
  check_same_type(import.input(0), import.input(2), "the delta");
  import.emit(import.make<Range>(), {import.input(0), import.input(1), import.input(2)});
}

void import_size(Import& import) { import.emit(import.make<Size>(), {import.input(0)}); }

void import_eye_like(Import& import) {
  const std::optional<int64_t> code = import.attributes.find<int64_t>("dtype");
  const DType type = code ? dtype_from_onnx(*code) : import.input(0)->type.dtype;
  import.emit(import.make<EyeLike>(type, import.attributes.integer("k", 0)), {import.input(0)});
}

void import_one_hot(Import& import) {
  import.emit(import.make<OneHot>(import.attributes.integer("axis", -1)),
              {cast(import, import.input(0), DType::s64), import.input(1), import.input(2)});
}

}  // namespace lowbit::nodes
