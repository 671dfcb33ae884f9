#pragma once

#include <limits>

#include "lowbit/executor.h"
#include "lowbit/export.h"
#include "lowbit/operator.h"
#include "lowbit/tensor.h"

namespace lowbit {

struct ChannelAffineOptions {
  /// Of the input and the output: f32 or f16.
  DType type = DType::f32;
  /// The range of the output. The two may be equal.
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};

/// `y[..., c] = clamp(x[..., c] * scale[c] + bias[c], min, max)`.
///
///     lowbit::ChannelAffine norm(scale, bias, {.min = 0});
///     norm.run(x, x);
class LOWBIT_API ChannelAffine : public Operator {
 public:
  /// `scale` and `bias` are f32 or f16 vectors with one element for each channel.
  ChannelAffine(const Tensor& scale, const Tensor& bias, const ChannelAffineOptions& options = {});

  /// Runs with no plan and no allocation. Each tensor's channels must be adjacent and its rows
  /// evenly spaced; gaps between rows stay untouched. `output` may be `input` itself, but must not
  /// share elements with it otherwise.
  void run(const Tensor& input, const Tensor& output, Executor& executor = calling_thread()) const;
};

}  // namespace lowbit
