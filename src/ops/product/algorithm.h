// The ways to compute a convolution. All but Winograd's give the same bits.
#pragma once

#include <memory>

#include "ops/product/layer.h"

namespace lowbit::ops {

/// Holds the packed weights.
class ConvolutionAlgorithm {
 public:
  ConvolutionAlgorithm() = default;
  ConvolutionAlgorithm(const ConvolutionAlgorithm&) = delete;
  ConvolutionAlgorithm& operator=(const ConvolutionAlgorithm&) = delete;
  virtual ~ConvolutionAlgorithm() = default;

  /// Fills in the step's `kernel` (without the back end), `workspace` and `run`.
  virtual Step reshape(const WindowGeometry& geometry) const = 0;
  /// Writes the plain filters that were packed.
  virtual void unpack(const Tensor& filters) const = 0;
};

// Each takes plain filters, and gives null for a layer that it does not suit.

/// 8-bit layers with 2, 4, 8 or 16 input and as many output channels in each of several groups.
std::unique_ptr<ConvolutionAlgorithm> make_grouped_algorithm(const Layer& layer,
                                                             const Tensor& filters);

/// 8-bit 2-D depthwise layers with small windows, whose weights less their zero points fit s8.
std::unique_ptr<ConvolutionAlgorithm> make_interleaved_depthwise_algorithm(const Layer& layer,
                                                                           const Tensor& filters);

/// 1-D and 2-D layers with one input channel in each of several groups.
std::unique_ptr<ConvolutionAlgorithm> make_depthwise_algorithm(const Layer& layer,
                                                               const Tensor& filters);

/// Dense 3x3 float layers of stride 1, where a cost model expects a clear gain.
std::unique_ptr<ConvolutionAlgorithm> make_winograd_algorithm(const Layer& layer,
                                                              const Tensor& filters);

/// Suits every layer.
std::unique_ptr<ConvolutionAlgorithm> make_gemm_algorithm(const Layer& layer,
                                                          const Tensor& filters);

}  // namespace lowbit::ops
