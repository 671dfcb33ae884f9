// The ways to compute a convolution. All but float Winograd give the same bits.
#pragma once

#include <memory>

#include "ops/conv/layer.h"
#include "ops/weight_buffer.h"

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
  /// An image may be cut before each multiple of this many output rows without changing a result.
  virtual int64_t row_granule() const { return 1; }
  /// The plain filters that were packed, as [outputs, depth]. Floats may have become f32.
  virtual Tensor unpack() const = 0;
};

/// `unpack` for an algorithm that keeps a copy of its 8-bit filters.
inline Tensor copied_filters(const WeightBuffer& kept, const FilterShape& shape) {
  Tensor filters = empty_filters(DType::s8, shape);
  std::copy_n(kept.as<int8_t>(), filters.size(), filters.data<int8_t>());
  return filters;
}

// Each takes what `filters_to_pack` gives, and returns null for a layer that it does not suit.

/// 8-bit grouped layers whose channels all fit the sums of one vector.
std::unique_ptr<ConvolutionAlgorithm> make_joined_groups_algorithm(const Layer& layer,
                                                                   const Tensor& filters);

/// 8-bit 3x3 layers of stride 1 whose groups are one or two vectors wide, on x86 without VNNI.
std::unique_ptr<ConvolutionAlgorithm> make_grouped_winograd_algorithm(const Layer& layer,
                                                                      const Tensor& filters);

/// 8-bit layers with 2, 4, 8 or 16 input and as many output channels in each of several groups.
std::unique_ptr<ConvolutionAlgorithm> make_grouped_algorithm(const Layer& layer,
                                                             const Tensor& filters);

/// Float layers of the same kind, whose groups are narrower than a vector.
std::unique_ptr<ConvolutionAlgorithm> make_float_grouped_algorithm(const Layer& layer,
                                                                   const Tensor& filters);

/// 8-bit 2-D depthwise layers with small windows, whose weights less their zero points fit s8.
std::unique_ptr<ConvolutionAlgorithm> make_interleaved_depthwise_algorithm(const Layer& layer,
                                                                           const Tensor& filters);

/// 1-D and 2-D layers with one input channel in each of several groups.
std::unique_ptr<ConvolutionAlgorithm> make_depthwise_algorithm(const Layer& layer,
                                                               const Tensor& filters);

/// Dense 3x3 float layers of stride 1, where a cost model expects a clear gain.
std::unique_ptr<ConvolutionAlgorithm> make_float_winograd_algorithm(const Layer& layer,
                                                                    const Tensor& filters);

/// The same in 8 bits, where the weights also prove it exact.
std::unique_ptr<ConvolutionAlgorithm> make_integer_winograd_algorithm(const Layer& layer,
                                                                      const Tensor& filters);

/// Suits every layer. `shape` is that of `filters`.
std::unique_ptr<ConvolutionAlgorithm> make_gemm_algorithm(const Layer& layer,
                                                          const FilterShape& shape,
                                                          const Tensor& filters);

}  // namespace lowbit::ops
