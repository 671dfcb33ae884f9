// Recurrent layers in f32 or f64, with time as the first axis.
#pragma once

#include "nodes/checks.h"
#include "ops/recurrent/recurrent.h"

namespace lowbit::nodes {

struct RecurrentInput {
  enum Index : uint8_t {
    kData,
    kInputWeights,
    kStateWeights,
    kBias,
    kLengths,
    kInitialHidden,
    kInitialCell,
    kPeepholes,
    /// For 8-bit weights: [directions] or [directions, gates * hidden], each with its zero points.
    kInputScales,
    kInputZeroPoints,
    kStateScales,
    kStateZeroPoints,
  };
};

enum class Direction : uint8_t { forward, reverse, bidirectional };

struct RecurrentLayout {
  Direction direction;
  int64_t hidden;  // `kUnknown` if only the weights tell.
  std::vector<ops::Activation> activations;
  /// Empty, or the parameters of the input's and the state's integer weights in one direction. Each
  /// row of the data and of the state is then quantized by itself.
  std::vector<QuantParams> weight_params = {};

  int64_t directions() const { return direction == Direction::bidirectional ? 2 : 1; }
};

/// The first three inputs are needed. The outputs are the hidden state at each time, and then the
/// last hidden state and, for an LSTM, the last cell state.
NewOp recurrent_op(const ops::RecurrentOptions& options, RecurrentLayout layout);

}  // namespace lowbit::nodes
