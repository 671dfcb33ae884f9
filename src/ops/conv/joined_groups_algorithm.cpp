// A grouped 8-bit layer with so few channels that it is quickest as a dense one. Between groups the
// weights equal their zero point, so they add exactly nothing.
#include <algorithm>

#include "kernels/gemm/gemm.h"
#include "ops/conv/algorithm.h"

namespace lowbit::ops {
namespace {

Tensor dense_filters(const Layer& layer, const int8_t* filters) {
  const FilterShape& shape = layer.shape;
  const size_t channels = shape.groups * shape.group_inputs;
  Tensor dense = Tensor::empty(DType::s8, {static_cast<int64_t>(shape.outputs()),
                                           static_cast<int64_t>(shape.taps * channels)});
  auto* to = dense.data<int8_t>();
  for (size_t output = 0; output < shape.outputs(); ++output) {
    const auto zero = static_cast<int8_t>(layer.arithmetic.weight_zero_points()[output]);
    const size_t first = output / shape.group_outputs * shape.group_inputs;
    for (size_t tap = 0; tap < shape.taps; ++tap, to += channels, filters += shape.group_inputs) {
      std::fill_n(to, channels, zero);
      std::copy_n(filters, shape.group_inputs, to + first);
    }
  }
  return dense;
}

class JoinedGroupsAlgorithm final : public ConvolutionAlgorithm {
 public:
  JoinedGroupsAlgorithm(const Layer& layer, const Tensor& filters)
      : shape_(layer.shape),
        filters_(WeightBuffer::copy_of(bytes_of(filters))),
        dense_(make_gemm_algorithm(layer,
                                   {1, layer.shape.outputs(), layer.shape.taps,
                                    layer.shape.groups * layer.shape.group_inputs},
                                   dense_filters(layer, filters.data<int8_t>()))) {}

  Step reshape(const WindowGeometry& geometry) const override {
    Step step = dense_->reshape(geometry);
    step.kernel = "joined-groups";
    return step;
  }
  Tensor unpack() const override { return copied_filters(filters_, shape_); }

 private:
  FilterShape shape_;
  WeightBuffer filters_;
  std::unique_ptr<ConvolutionAlgorithm> dense_;
};

}  // namespace

std::unique_ptr<ConvolutionAlgorithm> make_joined_groups_algorithm(const Layer& layer,
                                                                   const Tensor& filters) {
  const FilterShape& shape = layer.shape;
  const size_t channels = std::max(shape.outputs(), shape.groups * shape.group_inputs);
  if (!layer.arithmetic.is_integer() || shape.group_inputs == 1 ||
      channels > layer.table.gemm.lanes) {
    return nullptr;
  }
  return std::make_unique<JoinedGroupsAlgorithm>(layer, filters);
}

}  // namespace lowbit::ops
