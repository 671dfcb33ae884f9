// If and Loop. Each holds its bodies as graphs, and asks the runtime to run them. Values that a
// body reads from the enclosing graph become extra inputs of the node.
#include "nodes/control_flow.h"

#include <algorithm>

#include "nodes/shaping.h"

namespace lowbit::nodes {
namespace {

template <typename T>
T only_element(const Tensor& tensor, std::string_view role) {
  require(tensor.size() == 1, role, " has shape ", tensor.shape(), ", but must have one element");
  return *static_cast<const T*>(tensor.raw_data());
}

std::vector<TensorType> output_types(const Graph& graph) {
  std::vector<TensorType> types(graph.end().input_count());
  for (size_t i = 0; i < types.size(); ++i) types[i] = graph.end().input_type(i);
  return types;
}

// Its inputs are the condition, then what each branch captures.
class If final : public ControlFlow {
 public:
  If(std::vector<Body> branches, std::vector<TensorType> outputs, size_t then_captures)
      : ControlFlow(std::move(branches), std::move(outputs)), then_captures_(then_captures) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunBody& run_body) const override {
    return is_true(inputs[0]) ? run_body(0, inputs.subspan(1, then_captures_))
                              : run_body(1, inputs.subspan(1 + then_captures_));
  }

 private:
  size_t then_captures_;
};

// What is certain of a value that may come from either branch.
TensorType either(TensorType a, const TensorType& b, size_t output) {
  require(a.dtype == b.dtype, "output ", output, " is ", a.dtype, " in one branch and ", b.dtype,
          " in the other");
  if (!a.shape || !b.has_rank(a.shape->size())) return {a.dtype};
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis] != (*b.shape)[axis]) (*a.shape)[axis] = kUnknown;
  }
  return a;
}

// The index of the first loop-carried value among the inputs. A body's inputs are the iteration
// number, the condition and the carried values; the node's are the trip count, the condition and
// the carried values. A body's outputs start with the condition and the carried values.
constexpr size_t kFirstCarried = 2;

struct LoopSpec {
  std::vector<TensorType> state;  // The body's own inputs.
  std::vector<TensorType> scans;  // The outputs that stack a result of each iteration, if none ran.

  size_t carried() const { return state.size() - kFirstCarried; }
};

// The results of all iterations for one output, in a buffer that doubles as it fills.
class Stack {
 public:
  void push(const Tensor& item) {
    if (count_ == 0) item_shape_ = item.shape();
    require(item.shape() == item_shape_, "a scan output has shape ", item.shape(), ", but had ",
            item_shape_, " in the first iteration");
    if (count_ == items_.shape()[0]) {
      Shape shape = item_shape_;
      shape.insert(shape.begin(), std::max<int64_t>(2 * count_, 1));
      const Tensor larger = Tensor::empty(item.dtype(), shape);
      if (count_ > 0) larger.slice(0, 0, count_).copy_from(items_);
      items_ = larger;
    }
    items_[count_++].copy_from(item);
  }

  Tensor all(const TensorType& if_empty) const {
    if (count_ == 0) return Tensor::empty(if_empty.dtype, *if_empty.shape);
    return count_ == items_.shape()[0] ? items_ : items_.slice(0, 0, count_).clone();
  }

 private:
  Tensor items_;
  Shape item_shape_;
  int64_t count_ = 0;
};

class Loop final : public ControlFlow {
 public:
  Loop(std::vector<Body> body, std::vector<TensorType> outputs, LoopSpec spec)
      : ControlFlow(std::move(body), std::move(outputs)), spec_(std::move(spec)) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunBody& run_body) const override {
    const auto trips = only_element<int64_t>(inputs[0], "the trip count");
    std::vector<Tensor> state(inputs.begin(), inputs.end());
    state[0] = Tensor::empty(DType::s64, *spec_.state[0].shape);
    std::vector<Stack> scans(spec_.scans.size());
    int64_t trip = 0;
    for (; trip < trips && is_true(state[1]); ++trip) {
      *state[0].data<int64_t>() = trip;
      state[1] = state[1].reshape(*spec_.state[1].shape);
      try {
        take_results(run_body(0, state), state, scans);
      } catch (const Error& error) {
        fail(error.code(), "iteration ", trip, ": ", error.what());
      }
    }
    std::vector<Tensor> outputs;
    for (size_t i = kFirstCarried; i < spec_.state.size(); ++i) {
      outputs.push_back(trip == 0 ? state[i].clone() : state[i]);
    }
    for (size_t i = 0; i < scans.size(); ++i) outputs.push_back(scans[i].all(spec_.scans[i]));
    return outputs;
  }

 private:
  void take_results(std::vector<Tensor> results, std::vector<Tensor>& state,
                    std::vector<Stack>& scans) const {
    auto result = results.begin();
    for (size_t i = 1; i < spec_.state.size(); ++i) {
      state[i] = std::move(*result++);
      const std::optional<Shape>& shape = spec_.state[i].shape;
      if (i < kFirstCarried || !shape) continue;
      require(shape->size() == state[i].shape().size(), "carried value ", i - kFirstCarried,
              " has shape ", state[i].shape(), ", but the body declares rank ", shape->size());
    }
    for (Stack& scan : scans) scan.push(*result++);
  }

  LoopSpec spec_;
};

TensorType with_leading_axis(TensorType type, int64_t size) {
  if (type.shape) type.shape->insert(type.shape->begin(), size);
  return type;
}

// The type of a stacked output if the loop ran zero times. Its sizes come from shape inference, or
// else from the model's declaration, or else are 0.
TensorType empty_scan(TensorType item, const std::optional<Shape>& declared) {
  if (!item.shape) item.shape = declared.value_or(Shape{});
  const bool has_hints = declared && item.has_rank(declared->size());
  for (size_t axis = 0; axis < item.shape->size(); ++axis) {
    int64_t& size = (*item.shape)[axis];
    if (size == kUnknown) size = has_hints ? std::max<int64_t>((*declared)[axis], 0) : 0;
  }
  return with_leading_axis(std::move(item), 0);
}

// Completes `spec`, and gives the types of the node's outputs.
std::vector<TensorType> loop_outputs(const std::vector<TensorType>& results,
                                     const Declarations& declared, LoopSpec& spec) {
  require(results.size() > std::max<size_t>(spec.carried(), 1), "the body has only ",
          results.size(), " outputs, for the condition and ", spec.carried(), " carried values");
  std::vector<TensorType> outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    if (i > spec.carried()) {
      outputs.push_back(with_leading_axis(results[i], kUnknown));
      spec.scans.push_back(empty_scan(results[i], declared[i].shape));
      continue;
    }
    const TensorType& state = spec.state[i + 1];
    require(results[i].dtype == state.dtype, "the body's output ", i, " is ", results[i].dtype,
            ", but must be ", state.dtype);
    if (i > 0) outputs.push_back(state);
  }
  return outputs;
}

// The types of a faulty body's results, for a loop that makes no iteration.
std::vector<TensorType> unreached_results(const Error& fault, const Declarations& declared,
                                          const LoopSpec& spec) {
  std::vector<TensorType> types(spec.state.begin() + 1, spec.state.end());
  for (size_t i = types.size(); i < declared.size(); ++i) {
    if (!declared[i].dtype) fail(fault.code(), fault.what());
    types.push_back({*declared[i].dtype});
  }
  return types;
}

// Moves the body to `bodies`, and what it captures to the node's `inputs`.
void adopt(Body body, std::vector<Body>& bodies, std::vector<Value*>& inputs) {
  inputs.insert(inputs.end(), body.captures.begin(), body.captures.end());
  bodies.push_back(std::move(body));
}

}  // namespace

bool is_true(const Tensor& condition) {
  return only_element<uint8_t>(condition, "the condition") != 0;
}

std::vector<TensorType> loop_state_types(const std::vector<Value*>& inputs,
                                         const Declarations& declared) {
  require(declared.size() == inputs.size(), "the body has ", declared.size(),
          " inputs, but must have ", inputs.size());
  std::vector<TensorType> types;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& given = inputs[i]->type;
    const std::optional<Shape>& shape = declared[i].shape;
    if (i < kFirstCarried) {
      types.push_back({given.dtype, Shape(shape ? shape->size() : 0, 1)});
    } else {
      const bool has_rank = shape && given.has_rank(shape->size());
      types.push_back({given.dtype, has_rank ? unknown_sizes(std::ssize(*shape)) : std::nullopt});
    }
  }
  return types;
}

NewOp if_op(Body then_branch, Body else_branch, std::vector<Value*>& inputs) {
  std::vector<Body> branches;
  adopt(std::move(then_branch), branches, inputs);
  const size_t then_captures = inputs.size() - 1;
  adopt(std::move(else_branch), branches, inputs);
  const Body& first = branches[branches[0].fault ? 1 : 0];
  const Body& second = branches[branches[1].fault ? 0 : 1];
  if (second.fault) fail(second.fault->code(), second.fault->what());
  std::vector<TensorType> outputs = output_types(first.graph);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = either(outputs[i], second.graph.end().input_type(i), i);
  }
  return make_op<If>(std::move(branches), std::move(outputs), then_captures);
}

NewOp loop_op(Body body, std::vector<TensorType> state, const Declarations& results,
              std::vector<Value*>& inputs) {
  LoopSpec spec{std::move(state), {}};
  std::vector<TensorType> outputs = loop_outputs(
      body.fault ? unreached_results(*body.fault, results, spec) : output_types(body.graph),
      results, spec);
  std::vector<Body> bodies;
  adopt(std::move(body), bodies, inputs);
  return make_op<Loop>(std::move(bodies), std::move(outputs), std::move(spec));
}

}  // namespace lowbit::nodes
