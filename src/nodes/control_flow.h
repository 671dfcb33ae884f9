// Operators that run other graphs. Both append to `inputs` the values that their bodies capture.
#pragma once

#include "graph/control_flow.h"
#include "nodes/checks.h"

namespace lowbit::nodes {

/// What a model declares of a value. The shape need not be true.
struct Declaration {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
};
using Declarations = std::vector<Declaration>;

/// Throws unless the boolean tensor has one element.
bool is_true(const Tensor& condition);

/// The one input is the condition. The branches have equally many outputs.
NewOp if_op(Body then_branch, Body else_branch, std::vector<Value*>& inputs);

/// The types of a loop body's own inputs. A carried value may change its sizes; its rank is relied
/// on where the body declares it.
std::vector<TensorType> loop_state_types(const std::vector<Value*>& inputs,
                                         const Declarations& declared);

/// The inputs are the trip count, the condition and the carried values; the body has the number of
/// the iteration in place of the first. Its `results` are the condition, the carried values, and
/// then those that are stacked over all iterations.
NewOp loop_op(Body body, std::vector<TensorType> state, const Declarations& results,
              std::vector<Value*>& inputs);

}  // namespace lowbit::nodes
