#include "ops/fallback/convolution.h"
#include "nodes/conv/conv.h"
#include "nodes/fallback/fallback.h"

namespace lowbit::nodes {
namespace {

class FallbackConvolution final : public Op {
 public:
  FallbackConvolution(ops::TransposedWindow window, bool is_transposed, int64_t groups)
      : window_(std::move(window)), is_transposed_(is_transposed), groups_(groups) {}

  std::vector<TensorType> infer(const Node& node) const override {
    std::optional<Shape> shape = node.input_type(0).shape;
    for (size_t axis = 1; shape && axis < shape->size(); ++axis) (*shape)[axis] = kUnknown;
    return {{DType::f64, shape}};
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [this](std::span<const Shape> shapes) {
      const ops::TransposedWindow window = with_kernel(window_, kernel_of(shapes[1]));
      return Binding{ops::fallback_convolution_step(window, is_transposed_, groups_, shapes)};
    };
  }

 private:
  ops::TransposedWindow window_;
  bool is_transposed_;
  int64_t groups_;
};

}  // namespace

NewOp fallback_convolution_op(ops::TransposedWindow window, bool is_transposed, int64_t groups) {
  return make_op<FallbackConvolution>(std::move(window), is_transposed, groups);
}

}  // namespace lowbit::nodes
