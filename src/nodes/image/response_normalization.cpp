#include "ops/image/response_normalization.h"
#include "nodes/image/image.h"
#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

class ResponseNormalization final : public Op, public KeepsModelAxes {
 public:
  explicit ResponseNormalization(const ops::ResponseSpec& spec) : spec_(spec) {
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

NewOp response_normalization_op(const ops::ResponseSpec& spec) {
  return make_op<ResponseNormalization>(spec);
}

}  // namespace lowbit::nodes
