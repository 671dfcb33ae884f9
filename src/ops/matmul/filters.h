// Weights in the one plain form that every algorithm packs from and unpacks to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lowbit/tensor.h"
#include "ops/matmul/product.h"

namespace lowbit::ops {

/// A filter is the weights of one output channel: [taps][group_inputs].
struct FilterShape {
  size_t groups;
  size_t group_outputs;
  size_t taps;
  size_t group_inputs;

  size_t outputs() const { return groups * group_outputs; }
  size_t depth() const { return taps * group_inputs; }
};

/// Floats keep their type, and integers become s8: u8 weights are lowered by 128.
constexpr DType plain_type(DType weights) { return weights == DType::u8 ? DType::s8 : weights; }

/// `count` filters from `first` on, row-major and of the plain type.
Tensor plain_filters(const Tensor& weights, size_t first, size_t count);

/// What an algorithm packs from: all the plain filters, or else the weights as they are. That is so
/// for dense float layers and very large matrices, of which a copy would raise the peak memory.
Tensor filters_to_pack(const Tensor& weights, const FilterShape& shape);

/// The inverse, for weights that were of `type`.
Tensor from_plain_filters(const Tensor& filters, DType type);

/// [outputs, depth], with unspecified contents.
Tensor empty_filters(DType type, const FilterShape& shape);

/// Row-major float filters in f32.
Tensor widened_filters(const Tensor& filters);

/// For each output channel, the value that plain integer filters count from.
std::vector<int32_t> plain_zero_points(const ProductSpec& spec, DType weight_type,
                                       const FilterShape& shape);

/// Over one filter, with its zero point subtracted.
struct FilterSums {
  int64_t total = 0;
  int64_t magnitude = 0;  ///< At least the sum of the absolute values.
};

/// `filters` are from `filters_to_pack`.
std::vector<FilterSums> sum_filters(const Tensor& filters, const std::vector<int32_t>& zero_points);

/// The entry for `output` of a list with one value, one a group, or one an output channel.
template <typename T>
T value_for_output(const std::vector<T>& values, const FilterShape& shape, size_t output) {
  if (values.size() == shape.outputs()) return values[output];
  return values[values.size() == 1 ? 0 : output / shape.group_outputs];
}

}  // namespace lowbit::ops
