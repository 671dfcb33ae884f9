// If and Loop. Each holds its bodies as graphs, and asks the runtime to run them. Values that a
// body reads from the enclosing graph become extra inputs of the node.
#include "nodes/control_flow.h"

#include <algorithm>

#include "nodes/bodies.h"

namespace lowbit::nodes {
namespace {

template <typename T>
T only_element(const Tensor& tensor, std::string_view role) {
  require(tensor.size() == 1, role, " has shape ", tensor.shape(), ", but must have one element");
  return *static_cast<const T*>(tensor.raw_data());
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
  require(a.dtype == b.dtype && a.is_sequence == b.is_sequence, "output ", output, " is ",
          kind_of(a), " in one branch and ", kind_of(b), " in the other");
  a.shape = either_shape(a.shape, b.shape);
  a.is_optional = a.is_optional || b.is_optional;
  return a;
}

// The index of the first loop-carried value among the inputs. A body's inputs are the iteration
// number, the condition and the carried values; the node's are the trip count, the condition and
// the carried values. A body's outputs start with the condition and the carried values.
constexpr size_t kFirstCarried = 2;

struct LoopSpec {
  std::vector<TensorType> state;  // The body's own inputs.
  std::vector<TensorType> scans;  // The outputs that stack a result of each iteration, if none ran.
  std::vector<bool> may_end_empty = {};  // For each carried value, whether its result is optional.

  size_t carried() const { return state.size() - kFirstCarried; }
};

class Loop final : public ControlFlow {
 public:
  Loop(std::vector<Body> body, std::vector<TensorType> outputs, LoopSpec spec)
      : ControlFlow(std::move(body), std::move(outputs)), spec_(std::move(spec)) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunBody& run_body) const override {
    const auto trips = only_element<int64_t>(inputs[0], "the trip count");
    std::vector<Tensor> state(inputs.begin(), inputs.end());
    std::vector<Stack> scans(spec_.scans.size());
    int64_t trip = 0;
    for (; trip < trips && is_true(state[1]); ++trip) {
      state[0] = Tensor::empty(DType::s64, *spec_.state[0].shape);  // A sequence may keep the last.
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
      require(!state[i].is_none() || spec_.may_end_empty[outputs.size()], "carried value ",
              outputs.size(), " is an empty optional, and the loop made no iteration to fill it");
      outputs.push_back(trip == 0 ? detached(state[i]) : state[i]);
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
      if (i >= kFirstCarried) check_carried(state[i], spec_.state[i], i - kFirstCarried);
    }
    for (Stack& scan : scans) scan.push(*result++);
  }

  LoopSpec spec_;
};

// Completes `spec`, and gives the types of the node's outputs.
std::vector<TensorType> loop_outputs(const std::vector<TensorType>& results,
                                     const Declarations& declared, LoopSpec& spec) {
  require(results.size() > std::max<size_t>(spec.carried(), 1), "the body has only ",
          results.size(), " outputs, for the condition and ", spec.carried(), " carried values");
  std::vector<TensorType> outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    if (i > spec.carried()) {
      outputs.push_back(stacked_type(results[i], kUnknown));
      spec.scans.push_back(empty_stack_type(results[i], declared[i].shape));
      continue;
    }
    TensorType state = spec.state[i + 1];
    const TensorType& result = results[i];
    require(result.dtype == state.dtype && result.is_sequence == state.is_sequence &&
                (state.is_optional || !result.is_optional),
            "the body's output ", i, " is ", kind_of(result), ", but must be ", kind_of(state));
    if (i == 0) continue;
    state.is_optional = result.is_optional;
    spec.may_end_empty.push_back(state.is_optional);
    outputs.push_back(state);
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
      types.push_back(carried_type(given, shape));
      types.back().is_optional |= declared[i].is_optional;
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
