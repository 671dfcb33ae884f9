// The layers of PyTorch's RNN, GRU or LSTM, for lowbit/torch/_dynamic/recurrent.py.
#include "ops/recurrent/recurrent.h"

#include <nanobind/stl/string.h>

#include "api/spare_workspace.h"
#include "arrays.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "operands.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::python {
namespace {

using namespace nb::literals;
using ops::Cell;

std::vector<ops::Activation> activations_of(const std::string& mode) {
  const ops::Activation sigmoid = {ops::UnaryFormula{ops::UnaryFunction::sigmoid}};
  const ops::Activation tanh = {ops::UnaryFormula{ops::UnaryFunction::tanh}};
  if (mode == "RNN_RELU") return {{.min = 0}};
  if (mode == "RNN_TANH") return {tanh};
  return {sigmoid, tanh, tanh};
}

class RecurrentLayers {
 public:
  // A layer is a list of directions, and each of those has input weights, state weights and biases.
  RecurrentLayers(const std::string& mode, const nb::list& layers)
      : cell_(mode == "LSTM" ? Cell::lstm : (mode == "GRU" ? Cell::gru : Cell::rnn)) {
    const ops::RecurrentOptions options = {.cell = cell_,
                                           .linear_before_reset = true,
                                           .has_lengths = true,
                                           .has_initial_hidden = true,
                                           .has_initial_cell = cell_ == Cell::lstm};
    for (const nb::handle layer : layers) {
      std::vector<ops::RecurrentDirection> directions;
      for (const nb::handle each : layer) {
        const auto part = [&](int index) { return to_input(nb::object(each[index]), "a weight"); };
        directions.push_back(
            {!directions.empty(), part(0), part(1), part(2), std::nullopt, activations_of(mode)});
        check_sizes(directions.back());
      }
      if (layers_.empty()) directions_ = std::ssize(directions);
      require(directions_ > 0 && directions_ == std::ssize(directions), "a direction is missing");
      layers_.push_back(without_gil([&] { return ops::prepare_recurrent(directions, options); }));
    }
  }

  // From [time, batch, features] and any first states to the outputs and the last states.
  nb::list run(nb::handle x, nb::handle lengths, const nb::list& states, ThreadPool* pool) const {
    std::vector<Tensor> inputs = {operand(x, DType::f32)};
    require(inputs[0].rank() == 3, "the input has shape ", inputs[0].shape(), ", but needs 3 axes");
    const Shape shape = {std::ssize(layers_) * directions_, inputs[0].shape()[1], hidden_};
    inputs.push_back(lengths.is_none() ? ops::filled(DType::s32, {shape[1]}, inputs[0].shape()[0])
                                       : operand(lengths, DType::s32));
    for (size_t i = 0; i < (cell_ == Cell::lstm ? 2 : 1); ++i) {
      inputs.push_back(i < states.size() ? operand(states[i], DType::f32)
                                         : ops::filled(DType::f32, shape, 0));
      require(inputs.back().shape() == shape, "a state must have the shape ", shape);
    }
    nb::list results;
    for (const Tensor& each : without_gil([&] { return compute(inputs, executor_of(pool)); })) {
      results.append(to_numpy(each));
    }
    return results;
  }

  nb::list unpack(size_t layer, size_t direction) const {
    nb::list matrices;
    for (const Tensor& each : layers_.at(layer)->unpack(direction)) {
      matrices.append(to_numpy(unpacked(each)));
    }
    return matrices;
  }

 private:
  static Tensor operand(nb::handle array, DType type) {
    const Tensor tensor = to_input(array);
    require(tensor.dtype() == type, "an operand is ", tensor.dtype(), ", but must be ", type);
    return tensor.contiguous();
  }

  void check_sizes(const ops::RecurrentDirection& each) {
    require(each.input_weights.rank() == 2 && each.state_weights.rank() == 2,
            "the weights must be matrices");
    if (hidden_ == 0) hidden_ = each.state_weights.shape()[1];
    const int64_t rows = hidden_ * ops::gate_count(cell_);
    require(hidden_ > 0 && each.input_weights.shape()[0] == rows &&
                each.state_weights.shape() == Shape{rows, hidden_} &&
                each.bias->shape() == Shape{2 * rows},
            "the weights and the bias do not fit a hidden size of ", hidden_);
  }

  // `inputs` are the data, the lengths and the states.
  std::vector<Tensor> compute(const std::vector<Tensor>& inputs, Executor& executor) const {
    const DefaultFloatMode mode;
    std::vector<Tensor> outputs = {inputs[0]};
    for (size_t i = 2; i < inputs.size(); ++i) {
      outputs.push_back(Tensor::empty(DType::f32, inputs[i].shape()));
    }
    const int64_t batch = inputs[0].shape()[1];
    for (int64_t offset = 0; const auto& layer : layers_) {
      std::vector<Shape> shapes = {outputs[0].shape(), inputs[1].shape()};
      shapes.resize(inputs.size(), {directions_, batch, hidden_});
      const ops::Step step = layer->reshape(shapes);
      const Tensor result = Tensor::empty(DType::f32, step.output_shape);
      std::vector<const void*> sources = {outputs[0].raw_data(), inputs[1].raw_data()};
      std::vector<void*> targets = {result.raw_data()};
      for (size_t i = 2; i < inputs.size(); ++i) {
        sources.push_back(inputs[i].data<float>() + offset);
        targets.push_back(outputs[i - 1].data<float>() + offset);
      }
      const api::SpareWorkspace workspace(step.workspace.size(executor.threads()));
      step.run({sources, targets, workspace.data()}, executor);
      outputs[0] = result.permute(std::vector{0, 2, 1, 3})
                       .contiguous()
                       .reshape({shapes[0][0], batch, directions_ * hidden_});
      offset += directions_ * batch * hidden_;
    }
    return outputs;
  }

  Cell cell_;
  int64_t directions_ = 0;
  int64_t hidden_ = 0;
  std::vector<std::shared_ptr<const ops::PreparedRecurrentLayer>> layers_;
};

}  // namespace

void bind_recurrent(nb::module_& module) {
  nb::class_<RecurrentLayers>(module, "Recurrent")
      .def(nb::init<const std::string&, const nb::list&>(), "mode"_a, "layers"_a)
      .def("run", &RecurrentLayers::run, "x"_a, "lengths"_a.none(), "states"_a, "pool"_a.none())
      .def("unpack", &RecurrentLayers::unpack, "layer"_a, "direction"_a);
}

}  // namespace lowbit::python
