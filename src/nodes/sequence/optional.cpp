// In a run, an optional that holds a value is just that value.
#include "nodes/direct.h"
#include "nodes/sequence/sequence.h"

namespace lowbit::nodes {

Value* optional_of(Builder& g, Value* content) {
  TensorType type = content->type;
  require(!type.is_optional, "the input is optional already");
  type.is_optional = true;
  return add_direct(g, type, {content},
                    [](std::span<const Tensor> inputs) { return detached(inputs[0]); });
}

Value* empty_optional(Builder& g, TensorType content) {
  content.is_optional = true;
  return add_direct(g, content, {}, [type = content.dtype](std::span<const Tensor> /*inputs*/) {
    return Tensor::none(type);
  });
}

Value* has_content(Builder& g, Value* optional) {
  const auto truth = [](bool holds) { return ops::filled(DType::boolean, {}, holds ? 1 : 0); };
  if (!optional || !optional->type.is_optional) return g.constant(truth(optional != nullptr));
  return add_direct(g, {DType::boolean, Shape{}}, {optional},
                    [=](std::span<const Tensor> inputs) { return truth(!inputs[0].is_none()); });
}

Value* content_of(Builder& g, Value* optional) {
  TensorType type = optional->type;
  if (!std::exchange(type.is_optional, false)) return optional;
  return add_direct(g, type, {optional}, [](std::span<const Tensor> inputs) {
    require(!inputs[0].is_none(), "the optional is empty");
    return detached(inputs[0]);
  });
}

}  // namespace lowbit::nodes
