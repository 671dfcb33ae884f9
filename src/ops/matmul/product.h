// What all convolutions and matrix products with packed weights share: the meaning of their
// numbers, and the form of their steps.
#pragma once

#include <optional>
#include <vector>

#include "lowbit/tensor.h"
#include "ops/channel_constants.h"
#include "ops/elementwise/expression.h"
#include "ops/encoding.h"
#include "ops/step.h"

namespace lowbit::ops {

/// What preparing takes for an output channel, beside its weights: sums, zero points and factors.
inline constexpr size_t kListBytesPerOutput = 64;

/// One more input, of the output's shape, added to the finished product. The result is that of a
/// separate add, bit for bit: an 8-bit product is rounded and clamped first.
struct Residual {
  Encoding input;   ///< 8-bit if the product's output is; otherwise of the output's float type.
  Encoding output;  ///< The sum, likewise.
  Bounds bounds = {};
};

/// Where the scale of an 8-bit input comes from.
enum class InputScale : uint8_t {
  fixed,
  /// The others are for ops/matmul/dynamic_matmul.h.
  each_run,
  each_row,
};

/// A float product takes f32 or f16 input and f32, f16 or bf16 weights, and gives f32 or f16. An
/// integer product takes u8 or s8 input and weights, and gives u8 or s8 (requantized), s32 (the
/// sums) or f32 or f16 (the sums times both scales).
struct ProductSpec {
  Encoding input;
  Encoding output;
  /// For integer weights; each list has one value, one a group, or one an output channel.
  std::vector<float> weight_scales = {1.0F};
  std::vector<int32_t> weight_zero_points = {0};
  /// One value an output channel: s32 in units of `input.scale * weight_scale`, or real values as
  /// f32 or f16.
  std::optional<Tensor> bias = {};
  /// f32 output only: follows the bias. It has all three lists, or none.
  ChannelConstants map = {};
  /// In real units; for s32 output, in units of the sums.
  Bounds bounds = {};
  /// s32 output only: give `sum(x * w)`, with no zero point subtracted. Padding is still the
  /// input's zero point.
  bool plain_sums = false;
  std::optional<Residual> residual = {};
  /// f32 output only: comes last, after any residual. Its one input is the result so far, and each
  /// of its constants has one value, or one an output channel.
  Expression activation = {};
  InputScale input_scale = InputScale::fixed;
};

/// An operator that holds packed weights. Its step takes the data and any other operands, and last
/// the spec's residual, which may be the output's own memory. If that is left out, the step gives
/// the product alone.
class PreparedProduct : public Prepared {
 public:
  Step reshape(std::span<const Shape> inputs) const final;
  /// Throws if the data does not suit the weights. A matrix takes [..., depth] to [..., outputs].
  virtual Shape output_shape(const Shape& data) const;
  /// The weights as they were given, row-major. Only convolutions and plain products can give them.
  virtual Tensor unpack() const;

 protected:
  /// Each of the `outputs` channels sums `depth` products. The step has `operands` inputs beside
  /// the residual.
  PreparedProduct(size_t depth, size_t outputs, const ProductSpec& spec, size_t operands = 1)
      : depth_(depth), outputs_(outputs), operands_(operands), has_residual_(spec.residual) {}

  /// For an output that is not empty: the step's `kernel`, `workspace` and `run`.
  virtual Step plan(std::span<const Shape> inputs, const Shape& output) const = 0;

  size_t outputs() const { return outputs_; }
  /// How many rows or pixels an output has.
  size_t rows_of(const Shape& output) const;
  /// Null if there is none.
  const void* residual(const Buffers& buffers) const {
    return has_residual_ && buffers.inputs.size() > operands_ ? buffers.inputs[operands_] : nullptr;
  }

 private:
  size_t depth_;
  size_t outputs_;
  size_t operands_;
  bool has_residual_;
};

/// [..., outputs]. Throws unless `data` is [..., depth].
Shape matrix_output_shape(Shape data, int64_t depth, int64_t outputs);

}  // namespace lowbit::ops
