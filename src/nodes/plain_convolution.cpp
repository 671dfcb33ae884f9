#include "nodes/plain_convolution.h"

#include "nodes/window.h"
#include "ops/fallback/convolution.h"

namespace lowbit::nodes {
namespace {

class FallbackConvolution final : public Op {
 public:
  FallbackConvolution(Attributes& attributes, bool is_transposed)
      : window_(is_transposed ? read_transposed_window(attributes)
                              : ops::TransposedWindow{read_window(attributes)}),
        is_transposed_(is_transposed),
        groups_(attributes.integer("group", 1)) {}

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

void import_plain_convolution(Import& import, bool is_transposed) {
  import.emit(import.make<FallbackConvolution>(import.attributes, is_transposed),
              {import.input(0), import.input(1), import.optional_input(2)});
}

}  // namespace lowbit::nodes
