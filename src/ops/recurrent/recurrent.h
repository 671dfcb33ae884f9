// ONNX's RNN, GRU and LSTM, in f32 or f64.
#pragma once

#include <array>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "ops/elementwise/unary.h"

namespace lowbit::ops {

enum class Cell : uint8_t { rnn, gru, lstm };

constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::lstm ? 4 : (cell == Cell::gru ? 3 : 1);
}

/// `scale * formula(inner_scale * x) + shift`; with no formula, `max(x, min)` in its place.
struct Activation {
  std::optional<UnaryFormula> formula = {};
  float min = -std::numeric_limits<float>::infinity();
  float inner_scale = 1;
  float scale = 1;
  float shift = 0;
};

/// For an 8-bit matrix: one of each, or one for each row.
struct RecurrentScales {
  std::vector<float> scales = {1.0F};
  std::vector<int32_t> zero_points = {0};
};

/// One direction of a layer, with the gates in ONNX's order. The tensors are of the layer's type,
/// but an f32 layer's two matrices may also be f16 or bf16. Those of an RNN or an LSTM may also be
/// u8 or s8; then all of the input, and the state of each step, are quantized as
/// DynamicQuantizeLinear does. Those of any cell may be quantized tensors of 8 bits with a scale
/// for each row, or of any width in blocks along the rows; then each row is quantized by itself.
struct RecurrentDirection {
  bool is_reversed = false;
  Tensor input_weights;             ///< [gates * hidden, inputs]
  Tensor state_weights;             ///< [gates * hidden, hidden]
  std::optional<Tensor> bias;       ///< [2 * gates * hidden]
  std::optional<Tensor> peepholes;  ///< [3 * hidden]
  std::vector<Activation> activations;
  RecurrentScales input_scales = {};
  RecurrentScales state_scales = {};
};

struct RecurrentOptions {
  Cell cell = Cell::rnn;
  float clip = std::numeric_limits<float>::infinity();  ///< Of the gates, before activation.
  bool linear_before_reset = false;
  bool couples_input_and_forget = false;
  float cell_clip = std::numeric_limits<float>::infinity();  ///< Of an LSTM's cell state.
  /// Which of the inputs after the first the step takes, in this order.
  bool has_lengths = false;
  bool has_initial_hidden = false;
  bool has_initial_cell = false;
};

class PreparedRecurrentLayer : public Prepared {
 public:
  /// The input and state weights of an f32 layer's direction, without their parameters.
  virtual std::array<Tensor, 2> unpack(size_t direction) const = 0;
};

/// The step takes [time, batch, inputs], then s32 lengths [batch], and initial states [directions,
/// batch, hidden]. It gives [time, directions, batch, hidden], the last hidden state, and for an
/// LSTM the last cell state. `run` throws if a length is out of range.
std::unique_ptr<PreparedRecurrentLayer> prepare_recurrent(
    const std::vector<RecurrentDirection>& directions, const RecurrentOptions& options,
    const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
