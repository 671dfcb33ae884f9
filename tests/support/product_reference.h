// Convolutions and products by the documented formulas, in plain loops: int64 for integers, and one
// chain of std::fma for floats.
#pragma once

#include <optional>
#include <vector>

#include "ops/conv/convolution.h"
#include "support/harness.h"

namespace lowbit::test {

struct ConvolutionCase {
  Tensor input;
  Tensor weights;
  ops::ConvolutionSpec spec;  ///< With explicit strides, dilations and padding.
  std::optional<Tensor> residual = {};

  DType output_type() const;
  Shape output_shape() const;
};

/// Each output's sum of products, without the bias. Doubles hold all of them exactly.
using ReferenceSums = std::vector<double>;

ReferenceSums reference_sums(const ConvolutionCase& layer);
std::vector<double> reference_output(const ConvolutionCase& layer, const ReferenceSums& sums);

inline std::vector<double> reference_convolution(const ConvolutionCase& layer) {
  return reference_output(layer, reference_sums(layer));
}

/// Runs the case everywhere, and expects the reference's values and the weights back from `unpack`.
void check_convolution(const ConvolutionCase& layer);

/// A full-range case of these shapes, with random parameters, bias and output type. `is_integer`
/// chooses between 8-bit and float types.
ConvolutionCase random_case(Random& random, bool is_integer, const Shape& input,
                            const Shape& weights, const ops::Window& window, int64_t groups);

}  // namespace lowbit::test
