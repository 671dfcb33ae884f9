// Operators that compute nothing from their inputs' elements.
#include <algorithm>

#include "nodes/checks.h"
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

class DropoutMask final : public Op {
 public:
  explicit DropoutMask(DType type) : type_(type) {}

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

Tensor constant_of(Attributes& attributes) {
  if (auto tensor = attributes.find<Tensor>("value")) return *tensor;
  if (auto list = attributes.find<Ints>("value_ints")) return ops::vector_tensor(*list);
  if (auto list = attributes.find<std::vector<float>>("value_floats")) {
    return ops::vector_tensor(*list);
  }
  if (auto one = attributes.find<int64_t>("value_int")) {
    return ops::vector_tensor(Ints{*one}).reshape({});
  }
  if (auto one = attributes.find<float>("value_float")) return ops::filled(DType::f32, {}, *one);
  attributes.check_all_read();
  fail(ErrorCode::invalid_model, "it has no value");
}

}  // namespace

void import_constant(Import& import) {
  import.set_output(0, import.constant(constant_of(import.attributes)));
}

void import_identity(Import& import) { import.set_output(0, import.input(0)); }

void import_shape(Import& import) {
  import.emit(import.make<ShapeOf>(import.attributes.integer("start", 0),
                                   import.attributes.integer("end", INT64_MAX)),
              {import.input(0)});
}

void import_dropout(Import& import) {
  import.attributes.ignore("ratio");
  import.attributes.ignore("seed");
  Value* data = import.input(0);
  Value* ratio = import.optional_input(1);
  Value* training = import.optional_input(2);
  if (training && (!training->constant || training->constant->item() != 0)) {
    data = import.add(import.make<Dropout>(), {data, ratio, training});
  }
  import.set_output(0, data);
  if (!import.wants_output(1)) return;
  const DType type = import.opset() >= 10 ? DType::boolean : data->type.dtype;
  import.set_output(1, import.add(import.make<DropoutMask>(type), {data}));
}

}  // namespace lowbit::nodes
