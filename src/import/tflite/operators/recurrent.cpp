// Recurrent layers. They compute in f32, whatever the types of their weights. A layer over a whole
// sequence starts from zeros in each run; one that makes a single step keeps its state for the
// next.
#include "nodes/recurrent/recurrent.h"

#include "builder/terms.h"
#include "import/tflite/operators/lstm.h"
#include "import/tflite/operators/operators.h"
#include "import/tflite/operators/weights.h"
#include "nodes/matmul/matmul.h"

namespace lowbit::tflite {
namespace {

enum LstmInput : size_t { kLstmWeights = 1, kLstmOutput = 18, kLstmCell, kLstmNorms };

// An input that the operator also writes.
class KeptState {
 public:
  KeptState(Operation& op, size_t input)
      : variables_(op.variables()), shape_(op.input_info(input).shape) {
    name_ = text("tensor ", op.info().inputs[input], " of subgraph ", op.scope().index());
    variables_.expect_assignment(name_);
  }

  Value* read() const { return variables_.read(name_, {DType::f32, shape_}); }
  void write(Value* value) const { variables_.assign(name_, value); }

 private:
  Variables& variables_;
  Shape shape_;
  std::string name_;
};

// Both into and out of [time, batch, features].
Value* time_first(Operation& op, Value* sequence, bool is_time_major) {
  return is_time_major ? sequence : transpose(op, sequence, {1, 0, 2});
}

void import_lstm(Operation& op) {
  constexpr int kIsBasic = 3;
  if (op.options.flag(kIsBasic)) fail(ErrorCode::unsupported, "the BASIC kernel is not supported");
  const KeptState output(op, kLstmOutput);
  const KeptState cell(op, kLstmCell);
  const Lstm::State next = Lstm(op, kLstmWeights, kLstmCell, kLstmNorms)
                               .step(op, op.floats(0), {output.read(), cell.read()});
  output.write(next.output);
  cell.write(next.cell);
  op.set_real(next.output);
}

void import_sequence_lstm(Operation& op) {
  constexpr int kIsTimeMajor = 3;
  const bool is_time_major = op.options.flag(kIsTimeMajor);
  const Lstm layer(op, kLstmWeights, kLstmCell, kLstmNorms);
  op.set_real(time_first(op, layer.run(op, time_first(op, op.floats(0), is_time_major), false),
                         is_time_major));
}

void import_bidirectional_lstm(Operation& op) {
  enum { kJoinsOutputs = 3, kIsTimeMajor };
  enum : size_t {
    kForward = 1,
    kBackward = 18,
    kForwardCell = 36,
    kBackwardCell = 38,
    kSecondInput
  };
  if (op.has_input(kSecondInput) && op.packed(kSecondInput)->type.size() != 0) {
    fail(ErrorCode::unsupported, "an auxiliary input is not supported");
  }
  const bool is_time_major = op.options.flag(kIsTimeMajor, true);
  Value* x = time_first(op, op.floats(0), is_time_major);
  std::vector outputs = {Lstm(op, kForward, kForwardCell, {}).run(op, x, false),
                         Lstm(op, kBackward, kBackwardCell, {}).run(op, x, true)};
  if (op.options.flag(kJoinsOutputs)) outputs = {concat(op, outputs, 2)};
  for (size_t i = 0; i < outputs.size(); ++i)
    op.set_real(time_first(op, outputs[i], is_time_major), i);
}

// The inputs of SVDF are alike.
enum RnnInput : size_t { kRnnFromInput = 1, kRnnFromState, kRnnBias, kRnnState };

void import_rnn(Operation& op) {
  const KeptState state(op, kRnnState);
  Value* sum = matmul(op, op.floats(0), real_weights(op, kRnnFromInput), true);
  sum = plus(op, sum, op.floats(kRnnBias));
  sum = plus(op, sum, matmul(op, state.read(), real_weights(op, kRnnFromState), true));
  Value* result = activation(op, sum, op.options.byte(0));
  state.write(result);
  op.set_real(result);
}

void import_sequence_rnn(Operation& op) {
  enum { kIsTimeMajor, kActivation };
  const int function = op.options.byte(kActivation);
  ops::Activation after;
  if (function == kTanhActivation) {
    after.formula = {UnaryFunction::tanh};
  } else if (function == kReluActivation) {
    after.min = 0;
  } else if (function != kNoActivation) {
    fail(ErrorCode::unsupported, "activation function ", function, " is not supported");
  }
  const auto weights = [&](size_t input) { return unsqueeze(op, real_weights(op, input), {0}); };
  Value* bias = weights(kRnnBias);
  const bool is_time_major = op.options.flag(kIsTimeMajor);
  const std::vector inputs = {
      time_first(op, op.floats(0), is_time_major), weights(kRnnFromInput), weights(kRnnFromState),
      concat(op, {bias, zeros(op, DType::f32, op.add(shape_op(), {bias}))}, 1)};
  Value* states = op.add(recurrent_op({}, {Direction::forward, kUnknown, {after}}), inputs);
  op.set_real(time_first(op, squeeze(op, states, {1}), is_time_major));
}

// Each filter remembers its latest responses, and weighs them by their age. A unit adds up as many
// filters as the rank says.
void import_svdf(Operation& op) {
  enum { kRank, kActivation };
  const int64_t filters = op.size(kRnnFromState, 0);
  const int64_t rank = op.options.integer(kRank);
  require(rank > 0 && filters % rank == 0, "the rank ", rank, " does not divide ", filters,
          " filters");
  const KeptState state(op, kRnnState);
  Value* older = slice(op, reshape(op, state.read(), {0, filters, -1}), 2, 1, INT64_MAX);
  Value* newest = matmul(op, op.floats(0), real_weights(op, kRnnFromInput), true);
  Value* memory = concat(op, {older, unsqueeze(op, newest, {2})}, 2);
  state.write(memory);
  Value* weighed =
      reshape(op, times(op, memory, real_weights(op, kRnnFromState)), {0, filters / rank, -1});
  Value* sum = squeeze(op, reduce(op, ops::Accumulation::sum, weighed, {2}), {2});
  if (op.has_input(kRnnBias)) sum = plus(op, sum, real_weights(op, kRnnBias));
  op.set_real(op.activated(sum, kActivation));
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", import_bidirectional_lstm},
      {"LSTM", import_lstm},
      {"RNN", import_rnn},
      {"SVDF", import_svdf},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", import_sequence_lstm},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", import_sequence_rnn},
  };
}

}  // namespace lowbit::tflite
