#include "ops/attention/linear_attention.h"

#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/formula.h"

namespace lowbit::nodes {
namespace {

class LinearAttention final : public Op {
 public:
  explicit LinearAttention(const ops::LinearAttentionSpec& spec) : spec_(spec) {}

  std::vector<TensorType> infer(const Node& /*node*/) const override {
    std::vector<TensorType> types;
    for (size_t rank = 3; rank <= (spec_.keeps_states ? 5 : 4); ++rank) {
      types.push_back({DType::f32, Shape(rank, kUnknown)});
    }
    return types;
  }

  Binder prepare(const Node& /*node*/, const Values& /*values*/) const override {
    return [spec = spec_](std::span<const Shape> shapes) {
      ops::LinearAttentionStep bound = ops::linear_attention_step(spec, shapes);
      return Binding{std::move(bound.step), std::move(bound.state_shapes)};
    };
  }

 private:
  ops::LinearAttentionSpec spec_;
};

ops::LinearAttentionSpec spec_of(Attributes& attributes) {
  attributes.ignore("chunk_size");
  const auto queries = attributes.get<int64_t>("q_num_heads");
  const auto keys = attributes.get<int64_t>("kv_num_heads");
  const int64_t values = attributes.integer("v_num_heads", 0);
  require(queries > 0 && keys > 0 && values >= 0 && queries % keys == 0 && values % keys == 0 &&
              (values == 0 || queries == keys),
          "the numbers of heads do not fit: ", queries, " for queries, ", keys, " for keys and ",
          values, " for values");
  const std::string rule = attributes.find<std::string>("update_rule").value_or("gated_delta");
  const bool has_decay = rule == "gated" || rule == "gated_delta";
  const bool has_rate = rule == "delta" || rule == "gated_delta";
  require(has_decay || has_rate || rule == "linear", "the update rule \"", rule, "\" is unknown");
  return {queries,   keys,    values == 0 ? keys : values, attributes.real("scale", 0), false,
          has_decay, has_rate};
}

}  // namespace

void import_linear_attention(Import& import) {
  ops::LinearAttentionSpec spec = spec_of(import.attributes);
  Value* past = import.optional_input(3);
  spec.has_past = past != nullptr;
  spec.keeps_states = import.wants_output(2);
  const auto real = [&](size_t input) {
    check_type(import.input(input), {DType::f32, DType::f16}, "an input");
    return cast(import, import.input(input), DType::f32);
  };
  std::vector<Value*> inputs = {real(0), real(1), real(2)};
  if (spec.has_past) inputs.push_back(real(3));
  if (spec.has_decay) inputs.push_back(Formula(import)("Exp", {real(4)}));
  if (spec.has_rate) inputs.push_back(real(5));
  const Node& node = *import.add(import.make<LinearAttention>(spec), inputs)->producer;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Value* like = i > 0 && past ? past : import.input(0);
    import.set_output(i, cast(import, &node.output(i), like->type.dtype));
  }
}

}  // namespace lowbit::nodes
