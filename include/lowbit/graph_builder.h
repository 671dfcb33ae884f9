#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lowbit/export.h"
#include "lowbit/graph_options.h"
#include "lowbit/onnx_options.h"
#include "lowbit/reduction.h"
#include "lowbit/session.h"

namespace lowbit {

namespace builder {
class State;
}

/// Builds a model from operators, with no file. docs/builder.md describes it.
///
///     lowbit::GraphBuilder g;
///     lowbit::Value x = g.input("x", lowbit::DType::f32, {"batch", 784});
///     g.output("y", g.softmax(g.matmul(x, g.constant(weights), {.bias = g.constant(bias)})));
///     lowbit::Session session = g.build();
///
/// Images are [batch, spatial..., channels]. Negative axes count from the end. Operators read a
/// quantized value as the real numbers that it stands for, and those that only move elements keep
/// its encoding. A call that throws leaves the builder usable. It serves one thread at a time.
class LOWBIT_API GraphBuilder {
 public:
  GraphBuilder();
  GraphBuilder(GraphBuilder&&) noexcept;
  GraphBuilder& operator=(GraphBuilder&&) noexcept;
  ~GraphBuilder();

  // Inputs, constants and outputs.

  Value input(const ValueInfo& info);
  Value input(std::string name, DType type, const std::vector<Axis>& shape) {
    return input({std::move(name), type, std::vector<Dimension>(shape.begin(), shape.end())});
  }
  /// An input of integers that stand for real numbers.
  Value input(std::string name, const Encoding& encoding, const std::vector<Axis>& shape) {
    return input({std::move(name), encoding.type,
                  std::vector<Dimension>(shape.begin(), shape.end()), encoding});
  }
  /// The tensor may be quantized per tensor, channel or block.
  Value constant(const Tensor& tensor, Ownership ownership = Ownership::copy);
  Value scalar(double value, DType type = DType::f32);
  /// A quantized value is returned as its integers.
  void output(const std::string& name, Value value);

  /// Its type, its encoding, and what is known of its shape.
  ValueInfo info(Value value) const;
  /// Names the operator that gave `value`, for reports and for errors in a run. Returns `value`.
  Value named(Value value, const std::string& name);

  /// Optimises the graph and packs its weights. Once that has begun, the builder is used up.
  Session build(const SessionOptions& options = {});

  // Types and quantization.

  Value quantize(Value x, const Encoding& encoding);
  Value dequantize(Value x);
  /// The same integers, as a quantized value or as plain ones.
  Value with_encoding(Value integers, const Encoding& encoding);
  Value int_repr(Value x);
  Value cast(Value x, DType type);

  // Elementwise functions, with NumPy's broadcasting.

  Value unary(UnaryOp function, Value x, const UnaryOptions& options = {});
  Value binary(BinaryOp function, Value a, Value b, const ResultOptions& result = {});
  Value clamp(Value x, const ResultOptions& result);
  Value where(Value condition, Value if_true, Value if_false);

  Value relu(Value x) { return unary(UnaryOp::relu, x); }
  Value gelu(Value x) { return unary(UnaryOp::gelu, x); }
  Value silu(Value x) { return unary(UnaryOp::silu, x); }
  Value sigmoid(Value x) { return unary(UnaryOp::sigmoid, x); }
  Value tanh(Value x) { return unary(UnaryOp::tanh, x); }
  Value add(Value a, Value b, const ResultOptions& result = {}) {
    return binary(BinaryOp::add, a, b, result);
  }
  Value subtract(Value a, Value b, const ResultOptions& result = {}) {
    return binary(BinaryOp::subtract, a, b, result);
  }
  Value multiply(Value a, Value b, const ResultOptions& result = {}) {
    return binary(BinaryOp::multiply, a, b, result);
  }
  Value divide(Value a, Value b, const ResultOptions& result = {}) {
    return binary(BinaryOp::divide, a, b, result);
  }

  // Products. A bias is real, or an s32 constant in units of the input's scale times the weights'.

  /// NumPy's `matmul`. A constant matrix is packed, and keeps its few bits.
  Value matmul(Value a, Value b, const ProductOptions& options = {});
  Value einsum(std::string_view equation, const std::vector<Value>& operands);
  Value convolution(Value x, Value weights, const ConvOptions& options = {});
  Value transposed_convolution(Value x, Value weights, const TransposedConvOptions& options = {});

  // Images.

  Value max_pool(Value x, const Shape& kernel, const PoolOptions& options = {});
  Value average_pool(Value x, const Shape& kernel, const PoolOptions& options = {});
  /// Where each maximum lies in the flattened channels-first input, as in ONNX.
  Value max_pool_indices(Value x, const Shape& kernel, const PoolOptions& options = {});
  /// Puts the maxima back at those places, among zeros.
  Value max_unpool(Value x, Value indices, const Shape& kernel, const WindowOptions& window = {});
  Value resize(Value x, const ResizingOptions& options);
  /// The many channels are ordered as [block][block][channel], as in TensorFlow.
  Value depth_to_space(Value x, int64_t block);
  Value space_to_depth(Value x, int64_t block);
  /// Suppresses overlapping corners [1, boxes, 4] by their scores [1, boxes, classes]. Gives the
  /// corners, classes, scores and number of the kept ones, best first.
  std::vector<Value> detections(Value boxes, Value scores, const DetectionOptions& options);

  // Reductions and normalisations. A scale may be left out.

  Value reduce(Reduce function, Value x, const ReduceOptions& options = {});
  /// The s64 index of the first extreme. The result lacks the axis.
  Value arg_max(Value x, const RankingOptions& options = {});
  /// The sorted values, and their s64 indices.
  std::pair<Value, Value> top_k(Value x, int64_t k, const RankingOptions& options = {});
  Value softmax(Value x, const SoftmaxOptions& options = {});
  /// Both normalise over as many last axes as the scale has, or else over one.
  Value layer_norm(Value x, Value scale, const NormOptions& options = {});
  Value rms_norm(Value x, Value scale, const NormOptions& options = {});
  /// With a group for each channel, this is instance normalisation.
  Value group_norm(Value x, int64_t groups, Value scale, const NormOptions& options = {});
  Value batch_norm(Value x, Value mean, Value variance, Value scale,
                   const NormOptions& options = {});

  // Sequences. The first two take [batch, heads, time, size] or [batch, time, heads * size].

  Value attention(Value queries, Value keys, Value values, const AttentionOptions& options = {});
  /// The cosines and sines are [time, pairs] or [batch, time, pairs].
  Value rotary(Value x, Value cosines, Value sines, const RotaryOptions& options = {});
  /// One direction of one layer, on [time, batch, inputs]. The weights are [gates * hidden, inputs]
  /// and [gates * hidden, hidden].
  Recurrence recurrent(RecurrentCell cell, Value x, Value input_weights, Value state_weights,
                       const RecurrenceOptions& options = {});

  // Moving elements.

  /// A 0 keeps that axis's size, and one -1 takes what is left.
  Value reshape(Value x, const Shape& shape);
  /// Joins the axes from `first` to `last`.
  Value flatten(Value x, int64_t first = 1, int64_t last = -1);
  /// Cuts one axis into several, of which one may be -1.
  Value unflatten(Value x, int64_t axis, const Shape& sizes);
  Value squeeze(Value x, const std::vector<int64_t>& axes);
  Value unsqueeze(Value x, const std::vector<int64_t>& axes);
  Value transpose(Value x, const std::vector<int64_t>& order);
  /// Broadcasts `x` and `shape` against each other, so a 1 keeps an axis.
  Value broadcast(Value x, const Shape& shape);
  Value concat(const std::vector<Value>& parts, int64_t axis);
  std::vector<Value> split(Value x, int64_t axis, const Shape& sizes);
  /// Python's `start:stop:step` along one axis.
  Value slice(Value x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
  /// `x` with `update` at `starts`, a vector with an index for each axis, moved so that it fits.
  Value update_slice(Value x, Value update, Value starts);
  /// `padding` has the beginnings of all axes, and then their ends.
  Value pad(Value x, const std::vector<int64_t>& padding, const PadOptions& options = {});
  /// NumPy's `take`, as for an embedding. A quantized table stays in its few bits.
  Value gather(Value x, Value indices, int64_t axis = 0);
  /// Combines the rows that each bag of indices names, as `EmbeddingBag` does. The table is of
  /// floats, a quantized constant, or a constant of fused rows. The result is f32.
  Value embedding_bag(Value table, Value indices, const BagOptions& options = {});

  // Control flow. A body is called once, at once. It may read any earlier value, but its own
  // values end with it. Quantized values enter and leave it as f32.

  /// The branches have no parameters.
  std::vector<Value> if_else(Value condition, const GraphBody& then_branch,
                             const GraphBody& else_branch);
  /// Runs at most `count` times, and while `condition` holds; either may be left out. The body
  /// gets the iteration's number and the state. It returns the next condition if there is one, the
  /// next state, and any values to stack. The results are the last state and the stacks.
  std::vector<Value> loop(Value count, Value condition, const std::vector<Value>& state,
                          const GraphBody& body);
  /// The body gets the state, and a slice of each of `scanned` along its first axis. It returns
  /// the next state and any values to stack. The results are as for `loop`.
  std::vector<Value> scan(const std::vector<Value>& state, const std::vector<Value>& scanned,
                          const GraphBody& body);
  /// The body gets an item of each of ONNX's sequences, and each of its results makes a sequence.
  std::vector<Value> map_sequences(const std::vector<Value>& sequences, const GraphBody& body);

  /// Any other operator of docs/operators.md or docs/ort-operators.md, as ONNX defines it. So its
  /// images are channels first.
  std::vector<Value> onnx(std::string_view op, const std::vector<Value>& inputs,
                          const OnnxAttributes& attributes = {}, const OnnxOptions& options = {});

 protected:
  builder::State& state() const { return *state_; }

 private:
  std::unique_ptr<builder::State> state_;
};

}  // namespace lowbit
