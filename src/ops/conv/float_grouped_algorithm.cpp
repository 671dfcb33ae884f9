// Few float channels per group, on kernels/grouped. Each sum is the same chain of fused
// multiply-adds as the GEMM's, so the choice between the two may depend on the vector's width.
#include <bit>

#include "ops/conv/algorithm.h"
#include "ops/conv/grouped_schedule.h"

namespace lowbit::ops {
namespace {

class FloatGroupedAlgorithm final : public ConvolutionAlgorithm {
 public:
  FloatGroupedAlgorithm(const Layer& layer, const float* filters)
      : layer_(layer), kernel_(layer.table.float_grouped) {
    AlignedBuffer packed =
        AlignedBuffer::zeroed(round_up(layer.shape.outputs(), kernel_.chunk_channels) *
                              layer.shape.depth() * sizeof(float));
    for_each_weight(
        [&](size_t index, size_t place) { packed.as<float>()[place] = filters[index]; });
    weights_ = WeightBuffer(std::move(packed));
  }

  Step reshape(const WindowGeometry& geometry) const override {
    const size_t chunk_bytes = kernel_.chunk_channels * layer_.shape.depth() * sizeof(float);
    return grouped_step(layer_,
                        {kernel_, layer_.shape.group_inputs, 1, weights_.data(), chunk_bytes,
                         layer_.arithmetic.initial_sums()},
                        geometry);
  }

  Tensor unpack() const override {
    Tensor filters = empty_filters(DType::f32, layer_.shape);
    for_each_weight([&](size_t index, size_t place) {
      filters.data<float>()[index] = weights_.as<float>()[place];
    });
    return filters;
  }

 private:
  // Calls `visit(index among the filters, index among the packed weights)`.
  template <typename Visit>
  void for_each_weight(const Visit& visit) const {
    const size_t lanes = kernel_.chunk_channels / 4;
    const size_t depth = layer_.shape.depth();
    for (size_t output = 0; output < layer_.shape.outputs(); ++output) {
      const size_t column = output / lanes * lanes * depth + output % lanes;
      for (size_t step = 0; step < depth; ++step)
        visit(output * depth + step, column + step * lanes);
    }
  }

  const Layer& layer_;
  const kernels::GroupedKernels& kernel_;
  WeightBuffer weights_;
};

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_float_grouped_algorithm(const Layer& layer,
                                                                   const Tensor& filters) {
  const size_t width = layer.shape.group_inputs;
  if (layer.arithmetic.is_integer() || layer.shape.group_outputs != width || width < 2 ||
      !std::has_single_bit(width) || width > layer.table.float_grouped.most_rounds) {
    return nullptr;
  }
  return std::make_unique<FloatGroupedAlgorithm>(layer, widened_filters(filters).data<float>());
}

}  // namespace lowbit::ops
