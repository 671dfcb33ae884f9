#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "lowbit/export.h"
#include "lowbit/operator.h"
#include "lowbit/quant_params.h"

namespace lowbit {

/// Those without a comment mean the same as in `ConvolutionOptions`.
struct MatMulOptions {
  int64_t groups = 1;
  /// The weights are [N][K/G], as in PyTorch's `Linear`, and not [K/G][N].
  bool transposed = false;
  /// f32 or f16. With integer weights also u8 or s8.
  Encoding input = {};
  Encoding output = {};
  std::vector<float> weight_scales = {};
  std::vector<int32_t> weight_zero_points = {};
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  bool plain_sums = false;
  /// For float input and integer weights: each row is quantized to 8 bits as it runs, which is
  /// several times faster. Otherwise the result is the float product with the dequantized weights.
  bool quantize_input = true;
  /// For 8-bit input: each call takes a quantized tensor, and uses its scale and zero point, of
  /// which each row may have its own. Those of `input` are then not used.
  bool input_scale_per_call = false;
};

/// The product of an input [..., K] and constant weights, which gives [..., N]. With G groups, the
/// g-th part of each input row makes the g-th part of its output row.
class LOWBIT_API MatMul : public WeightedOperator {
 public:
  /// `weights` are f32, f16 or bf16, or integers of 8, 4 or 2 bits. As a quantized tensor they may
  /// have a scale for each output channel, or for each block along K. `bias` is as for
  /// `Convolution`. Neither tensor is needed afterwards.
  MatMul(const Tensor& weights, const std::optional<Tensor>& bias,
         const MatMulOptions& options = {});
};

}  // namespace lowbit
