// Operators that the runtime neither prepares nor binds, because their results are sequences or
// optionals, or have shapes that only running tells.
#pragma once

#include <functional>
#include <utility>

#include "graph/control_flow.h"
#include "nodes/checks.h"

namespace lowbit::nodes {

class DirectOp final : public ControlFlow {
 public:
  /// The inputs and the results are as for `ControlFlow::run`.
  using Compute = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;

  DirectOp(std::vector<TensorType> outputs, Compute compute)
      : ControlFlow({}, std::move(outputs)), compute_(std::move(compute)) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs,
                          const RunBody& /*run_body*/) const override {
    return compute_(inputs);
  }

 private:
  Compute compute_;
};

/// Adds such a node with one output. Inputs that are left out must come last, and are dropped.
inline Value* add_direct(Builder& g, TensorType output, std::vector<Value*> inputs,
                         std::function<Tensor(std::span<const Tensor>)> compute) {
  std::erase(inputs, nullptr);
  const auto as_list = [one = std::move(compute)](std::span<const Tensor> values) {
    return std::vector{one(values)};
  };
  return g.add(make_op<DirectOp>(std::vector{std::move(output)}, as_list), inputs);
}

}  // namespace lowbit::nodes
