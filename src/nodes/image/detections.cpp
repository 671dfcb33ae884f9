#include "nodes/image/detections.h"

namespace lowbit::nodes {
namespace {

class Detections final : public Op {
 public:
  explicit Detections(const ops::DetectionSpec& spec) : spec_(spec), list_{1, spec.room()} {}

  std::vector<TensorType> infer(const Node& node) const override {
    check_type(node.input(0), {DType::f32}, "the boxes");
    check_type(node.input(1), {DType::f32}, "the scores");
    const TensorType list = {DType::f32, list_};
    return {{DType::f32, Shape{1, spec_.room(), 4}}, list, list, {DType::f32, Shape{1}}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      return Binding{ops::detections_step(spec_, shapes[0], shapes[1]), {list_, list_, Shape{1}}};
    };
  }

 private:
  ops::DetectionSpec spec_;
  Shape list_;
};

}  // namespace

NewOp detections_op(const ops::DetectionSpec& spec) { return make_op<Detections>(spec); }

}  // namespace lowbit::nodes
