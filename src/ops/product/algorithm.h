// The ways to compute a convolution. All give the same bits, so the choice is one of speed alone.
#pragma once

#include <memory>

#include "kernels/table.h"
#include "ops/product/arithmetic.h"
#include "ops/product/filters.h"
#include "ops/step.h"
#include "ops/window.h"

namespace lowbit::ops {

/// What an algorithm is made for. It outlives the algorithm.
struct Layer {
  Window window;
  FilterShape shape;
  ProductArithmetic arithmetic;
  const kernels::Table& table;
  bool has_residual;

  const void* residual(const Buffers& buffers) const {
    return has_residual ? buffers.inputs[1] : nullptr;
  }
};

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

/// Suits every layer.
std::unique_ptr<ConvolutionAlgorithm> make_gemm_algorithm(const Layer& layer,
                                                          const Tensor& filters);

}  // namespace lowbit::ops
