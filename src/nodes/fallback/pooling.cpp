#include <algorithm>

#include "nodes/conv/conv.h"
#include "nodes/fallback/fallback.h"

namespace lowbit::nodes {
namespace {

class FallbackPool final : public Op {
 public:
  FallbackPool(ops::Window window, ops::FallbackPool function, double power)
      : window_(std::move(window)), function_(function), power_(power) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& input = node.input_type(0);
    return {{ops::gives_indices(function_) ? DType::s64 : DType::f64,
             windowed_shape(window_, input, input.dimension(-1))}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      return Binding{
          ops::fallback_pool_step(function_, resolve_window(window_, shapes[0]), power_)};
    };
  }

 private:
  ops::Window window_;
  ops::FallbackPool function_;
  double power_;
};

class GlobalLpPool final : public Op {
 public:
  explicit GlobalLpPool(double power) : power_(power) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    return {{DType::f64, shape ? std::optional(pooled(*shape)) : std::nullopt}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      const Shape& input = shapes[0];
      const Shape output = pooled(input);
      const int64_t cells = element_count(std::span(input).subspan(1, input.size() - 2));
      const ops::WindowGeometry geometry{input.front(), {}, {}, {.input = cells, .kernel = cells},
                                         input.back(),  1};
      Binding binding{ops::fallback_pool_step(ops::FallbackPool::norm, geometry, power_)};
      binding.step.output_shape = output;
      return binding;
    };
  }

 private:
  static Shape pooled(Shape shape) {
    require(shape.size() > 2, "the input has rank ", shape.size(), ", and so no spatial axes");
    std::fill(shape.begin() + 1, shape.end() - 1, 1);
    return shape;
  }

  double power_;
};

}  // namespace

NewOp fallback_pool_op(ops::Window window, ops::FallbackPool function, double power) {
  return make_op<FallbackPool>(std::move(window), function, power);
}
NewOp global_norm_pool_op(double power) { return make_op<GlobalLpPool>(power); }

}  // namespace lowbit::nodes
