// What the operators that run a body share.
#pragma once

#include "graph/control_flow.h"
#include "nodes/checks.h"

namespace lowbit::nodes {

std::vector<TensorType> output_types(const Graph& graph);

/// Moves the body to `bodies`, and what it captures to the node's `inputs`.
void adopt(Body body, std::vector<Body>& bodies, std::vector<Value*>& inputs);

/// Runs a node's only body, and names the iteration in an error.
std::vector<Tensor> run_iteration(const ControlFlow::RunBody& run_body, int64_t iteration,
                                  std::span<const Tensor> inputs);

/// The type, inside the body, of a value that is carried from one iteration to the next. It may
/// change its sizes; its rank is relied on where the body declares it.
TensorType carried_type(TensorType initial, const std::optional<Shape>& declared);
/// Throws unless the next value has that rank.
void check_carried(const Tensor& value, const TensorType& type, size_t index);

/// The results of all iterations for one output, in a buffer that doubles as it fills.
class Stack {
 public:
  void push(const Tensor& item);
  Tensor all(const TensorType& if_empty) const;

 private:
  Tensor items_;
  Shape item_shape_;
  int64_t count_ = 0;
};

/// The type of `count` stacked items.
TensorType stacked_type(TensorType item, int64_t count);

/// The same if the body ran zero times. The sizes come from shape inference, or else from the
/// model's declaration, or else are 0.
TensorType empty_stack_type(TensorType item, const std::optional<Shape>& declared);

}  // namespace lowbit::nodes
