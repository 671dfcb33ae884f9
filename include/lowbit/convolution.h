#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "lowbit/export.h"
#include "lowbit/operator.h"
#include "lowbit/quant_params.h"

namespace lowbit {

/// The axes of a convolution's weights, for G groups, K output channels, C input channels and a
/// kernel of R x S. A kernel may have one or three axes instead.
enum class WeightLayout : uint8_t {
  krsc,   ///< [K][R][S][C/G]
  kcrs,   ///< [K][C/G][R][S], as in ONNX and PyTorch
  gkrsc,  ///< [G][K/G][R][S][C/G]
  grsck,  ///< [G][R][S][C/G][K/G]
};

struct ConvolutionOptions {
  int64_t groups = 1;
  std::vector<int64_t> strides = {};    ///< One for each spatial axis; empty means 1.
  std::vector<int64_t> dilations = {};  ///< Likewise.
  std::vector<int64_t> padding = {};    ///< All beginnings, then all ends; empty means none.
  WeightLayout layout = WeightLayout::krsc;
  /// u8 or s8 with 8-bit weights; f32 or f16 with float weights.
  Encoding input = {};
  /// f32 or f16. With 8-bit weights also u8 or s8, or s32 for the integer sums.
  Encoding output = {};
  /// For 8-bit weights that are not a quantized tensor. Each list has one value, one a group, or
  /// one an output channel; empty means a scale of 1 and a zero point of 0.
  std::vector<float> weight_scales = {};
  std::vector<int32_t> weight_zero_points = {};
  /// The output's range in real units, or in those of the sums for s32. `min = 0` is a ReLU.
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  /// For s32 output: `sum(x * w)` with no zero point subtracted. Padding counts as the input's.
  bool plain_sums = false;
};

/// Dense, grouped or depthwise convolution of channels-last input: [batch, spatial..., C].
///
///     lowbit::Convolution conv(weights, bias, {.groups = 32, .padding = {1, 1, 1, 1},
///                                              .input = {lowbit::DType::u8, 0.02F, 0},
///                                              .output = {lowbit::DType::u8, 0.05F, 0}});
///     lowbit::Tensor y = conv(x, pool);
class LOWBIT_API Convolution : public WeightedOperator {
 public:
  /// `bias` has one value an output channel: real values as f32 or f16, or with 8-bit weights s32
  /// in units of the input's scale times the weights'. Neither tensor is needed afterwards.
  Convolution(const Tensor& weights, const std::optional<Tensor>& bias,
              const ConvolutionOptions& options = {});
};

}  // namespace lowbit
