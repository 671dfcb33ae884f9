#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "lowbit/export.h"
#include "lowbit/operator.h"
#include "lowbit/quant_params.h"

namespace lowbit {

/// All but `transposed` mean the same as in `ConvolutionOptions`.
struct MatMulOptions {
  int64_t groups = 1;
  /// The weights are [N][K/G], as in PyTorch's `Linear`, and not [K/G][N].
  bool transposed = false;
  Encoding input = {};
  Encoding output = {};
  std::vector<float> weight_scales = {};
  std::vector<int32_t> weight_zero_points = {};
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  bool plain_sums = false;
};

/// The product of an input [..., K] and constant weights, which gives [..., N]. With G groups, the
/// g-th part of each input row makes the g-th part of its output row.
class LOWBIT_API MatMul : public WeightedOperator {
 public:
  /// `bias` is as for `Convolution`. Neither tensor is needed afterwards.
  MatMul(const Tensor& weights, const std::optional<Tensor>& bias,
         const MatMulOptions& options = {});
};

}  // namespace lowbit
