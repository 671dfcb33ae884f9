#include "ops/attention/rotary.h"

#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/formula.h"

namespace lowbit::nodes {
namespace {

class RotaryEmbedding final : public Op {
 public:
  explicit RotaryEmbedding(Attributes& attributes)
      : spec_{attributes.integer("num_heads", 0), attributes.integer("rotary_embedding_dim", 0),
              attributes.flag("interleaved")} {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [spec = spec_](std::span<const Shape> shapes) {
      return Binding{.step = ops::rotary_step(spec, shapes), .overwritable = kFirstOperand};
    };
  }

 private:
  ops::RotarySpec spec_;
};

}  // namespace

void import_rotary_embedding(Import& import) {
  Value* positions = import.optional_input(3);
  std::vector<Value*> inputs;
  for (size_t i = 0; i < 3; ++i) {
    Value* input = import.input(i);
    check_type(input, {DType::f32, DType::f16}, "an input");
    if (i > 0 && positions) input = Formula(import)("Gather", {input, positions});
    inputs.push_back(cast(import, input, DType::f32));
  }
  Value* result = import.add(import.make<RotaryEmbedding>(import.attributes), inputs);
  import.set_output(0, cast(import, result, import.input(0)->type.dtype));
}

}  // namespace lowbit::nodes
