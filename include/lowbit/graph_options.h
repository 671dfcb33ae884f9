// The values and options of `GraphBuilder`.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "lowbit/convolution.h"
#include "lowbit/quant_params.h"
#include "lowbit/reduction.h"
#include "lowbit/tensor.h"
#include "lowbit/value_info.h"

namespace lowbit {

/// A handle to a tensor in one builder's graph. `Value{}` stands for an input that is left out.
struct Value {
  uint64_t id = 0;

  explicit operator bool() const noexcept { return id != 0; }
};

/// An axis of an input: its size, -1 if it is free, or the name of a free axis.
struct Axis : Dimension {
  Axis(std::integral auto length) : Dimension{static_cast<int64_t>(length), {}} {}
  Axis(const char* label) : Dimension{-1, label} {}
};

enum class Ownership : uint8_t {
  copy,
  /// The tensor's memory is used in place. It must not change while the builder or its session
  /// lives, and must last as long.
  borrow,
};

// clang-format off
enum class UnaryOp : uint8_t {
  abs, negate, sign, round, floor, ceil, reciprocal, square, sqrt, reciprocal_sqrt, cube_root,
  exp, log, erf, sin, cos, tanh, sigmoid, silu, gelu, gelu_tanh, hard_sigmoid, hard_swish,
  relu, leaky_relu, elu, softplus, mish, bitwise_not,
};

enum class BinaryOp : uint8_t {
  add, subtract, multiply, divide, minimum, maximum, power, squared_difference, prelu,
  remainder, copy_sign, atan2, bitwise_and, bitwise_or, bitwise_xor, shift_left, shift_right,
  equal, less, less_or_equal, greater, greater_or_equal,
};
// clang-format on

/// What follows an operator: a clamp in real units, and then quantization. `{.min = 0}` is a ReLU.
struct ResultOptions {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  /// If absent, the result has the first input's type, or is f32 if that input is quantized.
  std::optional<Encoding> encoding = {};
};

struct UnaryOptions {
  /// For `leaky_relu` and `elu`, where it is 0.01 and 1 if absent.
  std::optional<float> alpha = {};
  ResultOptions result = {};
};

/// How a convolution or a pool slides over the spatial axes.
struct WindowOptions {
  std::vector<int64_t> strides = {};    ///< One for each spatial axis; empty means 1.
  std::vector<int64_t> dilations = {};  ///< Likewise.
  std::vector<int64_t> padding = {};    ///< All beginnings, then all ends; empty means none.
  /// In place of `padding`, TensorFlow's SAME: an axis becomes `ceil(size / stride)` long.
  bool same_padding = false;
};

struct ConvOptions {
  Value bias = {};
  int64_t groups = 1;
  WindowOptions window = {};
  WeightLayout layout = WeightLayout::krsc;
  ResultOptions result = {};
};

struct TransposedConvOptions {
  Value bias = {};
  int64_t groups = 1;
  WindowOptions window = {};  ///< Its padding crops the output.
  std::vector<int64_t> output_padding = {};
  /// The weights are [C][K/G][R][S], as in ONNX and PyTorch, and not [K][R][S][C/G].
  bool inputs_first = false;
  ResultOptions result = {};
};

struct ProductOptions {
  Value bias = {};
  /// The last two axes of the second operand are swapped, as in PyTorch's `Linear`.
  bool transposed = false;
  /// For a float input and a constant matrix of 8, 4 or 2 bits: each row is quantized as it runs,
  /// as in `MatMul`. Otherwise the result is the float product with the dequantized weights.
  bool quantize_input = true;
  ResultOptions result = {};
};

struct PoolOptions {
  WindowOptions window = {};
  bool ceil_mode = false;       ///< Keeps a last window that overhangs the input.
  bool counts_padding = false;  ///< For an average: the padding counts in the divisor.
  ResultOptions result = {};
};

enum class Interpolation : uint8_t { linear, nearest, cubic };

/// Where the output's pixels lie on the input. The names are ONNX's.
enum class Coordinates : uint8_t { half_pixel, align_corners, asymmetric };

/// Give `sizes` or `scales`, with a number for each spatial axis.
struct ResizingOptions {
  std::vector<int64_t> sizes = {};
  std::vector<float> scales = {};
  Interpolation interpolation = Interpolation::linear;
  Coordinates coordinates = Coordinates::half_pixel;
  bool antialias = false;
  ResultOptions result = {};
};

struct DetectionOptions {
  int64_t classes = 1;  ///< The scores may have one more before them, for the background.
  int64_t most_boxes = 100;
  int64_t classes_per_box = 1;
  /// If not 0, each class is suppressed by itself. Otherwise a box competes with its best score.
  int64_t boxes_per_class = 0;
  float least_score = 0;
  float overlap = 0.5F;  ///< The intersection over union above which a box is dropped.
};

struct ReduceOptions {
  std::vector<int64_t> axes = {};  ///< Empty means all.
  bool keep_dims = false;
  ResultOptions result = {};
};

struct RankingOptions {
  int64_t axis = -1;
  bool smallest = false;
};

struct SoftmaxOptions {
  int64_t axis = -1;
  bool log = false;
  ResultOptions result = {};
};

struct NormOptions {
  Value bias = {};
  float epsilon = 1e-5F;
};

struct RotaryOptions {
  int64_t heads = 0;         ///< Of an input of three axes.
  int64_t rotated = 0;       ///< How many leading channels of a head turn; 0 means all.
  bool interleaved = false;  ///< Pairs are neighbours, and not the same place in two halves.
};

struct AttentionOptions {
  /// Floats to add to the scores, or booleans that are true for what is seen.
  Value mask = {};
  int64_t heads = 0;      ///< Of queries of three axes.
  int64_t key_heads = 0;  ///< Of such keys and values; 0 means `heads`.
  /// A query sees no later key. The queries are the last positions among the keys.
  bool causal = false;
  int64_t window = 0;  ///< If not 0, a causal query sees so many keys, its own included.
  std::optional<float> scale = {};  ///< `1 / sqrt(head size)` if absent.
  float softcap = 0;                ///< If positive, a score becomes `softcap * tanh(s / softcap)`.
};

enum class RecurrentCell : uint8_t { lstm, gru, rnn_tanh, rnn_relu };

/// Weights and biases have PyTorch's order of gates.
struct RecurrenceOptions {
  Value input_bias = {};      ///< [gates * hidden]
  Value state_bias = {};      ///< Likewise.
  Value initial_hidden = {};  ///< [batch, hidden]
  Value initial_cell = {};    ///< Likewise, for an LSTM.
  Value lengths = {};         ///< Of each sequence of the batch.
  bool batch_first = false;
  bool reverse = false;
  /// As in `ProductOptions`, if both matrices are constants of 8, 4 or 2 bits: each row of the
  /// input and of the state is quantized as it runs. Otherwise the weights are dequantized.
  bool quantize_input = true;
};

struct Recurrence {
  Value sequence;  ///< The hidden state at each time.
  Value hidden;    ///< The last one.
  Value cell;      ///< An LSTM's last cell state.
};

enum class Border : uint8_t { constant, reflect, edge, wrap };

struct PadOptions {
  Border border = Border::constant;
  double value = 0;  ///< The constant, in real units.
};

/// These mean the same as in `Bags` and `EmbeddingBagOptions`.
struct BagOptions {
  Value offsets = {};
  Value weights = {};
  Reduce mode = Reduce::sum;
  int bits = 0;
  bool include_last_offset = false;
  std::optional<int64_t> padding_index = {};
};

/// Adds the nodes of a branch or of one iteration to the builder, and returns its results.
using GraphBody = std::function<std::vector<Value>(const std::vector<Value>& parameters)>;

}  // namespace lowbit
