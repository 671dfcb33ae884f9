// Operators that run other graphs. All append to `inputs` the values that their bodies capture.
#pragma once

#include "graph/control_flow.h"
#include "nodes/checks.h"

namespace lowbit::nodes {

/// What a model declares of a value. The shape need not be true.
struct Declaration {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  bool is_optional = false;
};
using Declarations = std::vector<Declaration>;

/// Throws unless the boolean tensor has one element.
bool is_true(const Tensor& condition);

/// The one input is the condition. The branches have equally many outputs.
NewOp if_op(Body then_branch, Body else_branch, std::vector<Value*>& inputs);

/// The types of a loop body's own inputs.
std::vector<TensorType> loop_state_types(const std::vector<Value*>& inputs,
                                         const Declarations& declared);

/// The inputs are the trip count, the condition and the carried values; the body has the number of
/// the iteration in place of the first. Its `results` are the condition, the carried values, and
/// then those that are stacked over all iterations.
NewOp loop_op(Body body, std::vector<TensorType> state, const Declarations& results,
              std::vector<Value*>& inputs);

/// Makes a node's body, given the types of its own inputs.
using MakeBody = std::function<Body(const std::vector<TensorType>& inputs)>;

struct ScanAxis {
  int64_t axis = 0;
  bool is_reversed = false;
};

struct ScanOptions {
  std::vector<ScanAxis> inputs;   ///< Along which the last inputs are read.
  std::vector<ScanAxis> outputs;  ///< Along which the last results are stacked.
  Declarations declared_inputs;   ///< Of the body.
  Declarations declared_outputs;
};

/// The inputs are the carried values and then those that are scanned, and so are the outputs.
NewOp scan_op(ScanOptions options, const MakeBody& make_body, std::vector<Value*>& inputs);

/// A scan of each item of a batch, which is a further leading axis of all inputs and outputs. With
/// `has_lengths`, a first input tells how far each item is scanned, and the rest of its outputs is
/// 0.
NewOp batched_scan_op(ScanOptions options, bool has_lengths, const MakeBody& make_body,
                      std::vector<Value*>& inputs);

/// Runs the body for each position of the inputs that are sequences, and gives a sequence for each
/// of its results.
NewOp sequence_map_op(const MakeBody& make_body, std::vector<Value*>& inputs);

}  // namespace lowbit::nodes
