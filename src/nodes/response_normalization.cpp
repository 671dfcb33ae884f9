// LRN.
#include "ops/image/response_normalization.h"

#include "nodes/cast.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

class ResponseNormalization final : public Op, public KeepsModelAxes {
 public:
  explicit ResponseNormalization(Attributes& attributes)
      : spec_{.size = attributes.get<int64_t>("size"),
              .alpha = attributes.real("alpha", 1e-4F),
              .beta = attributes.real("beta", 0.75F),
              .bias = attributes.real("bias", 1)} {
    require(spec_.size >= 1, "the size is ", spec_.size, ", but must be at least 1");
  }

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      const size_t axis = stored_axis(1, shapes[0].size());
      return Binding{ops::response_normalization_step(spec_, type, shapes[0], axis)};
    };
  }

 private:
  ops::ResponseSpec spec_;
};

}  // namespace

void import_lrn(Import& import) {
  check_floats(import.input(0), "the input");
  const DType type = import.input(0)->type.dtype;
  Value* input = cast(import, import.input(0), computed_as(type));
  Value* result = import.add(import.make<ResponseNormalization>(import.attributes), {input});
  import.set_output(0, cast(import, result, type));
}

}  // namespace lowbit::nodes
