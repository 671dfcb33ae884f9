// TFLite's LSTM cell in all its forms, in f32.
#pragma once

#include <array>

#include "import/tflite/operation.h"

namespace lowbit::tflite {

/// The real values of constant weights, or nothing if the input is left out.
std::optional<Tensor> constant_weights(Operation& op, size_t input);

struct Lstm {
  enum Gate : uint8_t { kInput, kForget, kCell, kOutput };

  /// All are optional. Without weights, the input gate is one minus the forget gate.
  struct GateWeights {
    std::optional<Tensor> from_input;
    std::optional<Tensor> from_state;
    std::optional<Tensor> peephole;
    std::optional<Tensor> norm_scale;
    std::optional<Tensor> bias;
  };

  struct State {
    Value* output;
    Value* cell;
  };

  /// Reads the 17 inputs from `first` on, and the 4 scales of normalisation at `norms`, if given.
  Lstm(Operation& op, size_t first, size_t cell_state, std::optional<size_t> norms);

  /// One step, on [batch, features].
  State step(Builder& g, Value* x, State last) const;
  /// The outputs of all steps on [time, batch, features], from a state of zeros.
  Value* run(Builder& g, Value* sequence, bool is_reversed) const;

  std::array<GateWeights, 4> gates;
  std::optional<Tensor> projection;
  std::optional<Tensor> projection_bias;
  int function;      ///< The activation of the candidate and the cell.
  float cell_limit;  ///< Infinite if there is none.
  float projection_limit;

 private:
  Value* run_as_one_node(Builder& g, Value* sequence, bool is_reversed) const;
  Value* run_as_loop(Builder& g, Value* sequence) const;
};

}  // namespace lowbit::tflite
