#include "graph/op.h"

#include "graph/graph.h"

namespace lowbit::graph {

Binder binder_of(std::shared_ptr<const ops::Prepared> prepared, uint32_t overwritable) {
  return [prepared = std::move(prepared), overwritable](std::span<const Shape> operands) {
    return Binding{.step = prepared->reshape(operands), .overwritable = overwritable};
  };
}

ops::Step owning_step(std::shared_ptr<const ops::Prepared> prepared,
                      std::span<const Shape> inputs) {
  ops::Step step = prepared->reshape(inputs);
  step.run = [prepared = std::move(prepared), run = std::move(step.run)](
                 const ops::Buffers& buffers, Executor& executor) { run(buffers, executor); };
  return step;
}

Binding view_binding(Shape shape) {
  return {.step = {.output_shape = std::move(shape), .kernel = "view"}, .is_view = true};
}

std::vector<Tensor> evaluate(const Node& node, const Binding& binding,
                             std::span<const Tensor* const> operands) {
  if (binding.is_view) return {operands[0]->reshape(binding.shape(0))};
  std::vector<const void*> inputs;
  for (const Tensor* operand : operands) inputs.push_back(operand ? operand->raw_data() : nullptr);
  std::vector<Tensor> results;
  std::vector<void*> outputs;
  bool must_run = binding.step.checks_indices;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    results.push_back(Tensor::empty(node.output(i).type.dtype, binding.shape(i)));
    outputs.push_back(results.back().raw_data());
    must_run = must_run || results.back().size() > 0;
  }
  if (must_run) {
    const AlignedBuffer workspace(binding.step.workspace.size(1));
    binding.step.run({inputs, outputs, workspace.data()}, calling_thread());
  }
  return results;
}

}  // namespace lowbit::graph
