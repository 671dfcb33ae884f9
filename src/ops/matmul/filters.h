// Weights in the one plain form that every algorithm packs from and unpacks to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/table.h"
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

/// Row-major f32 for float weights, and s8 for integer ones: u8 weights are lowered by 128.
Tensor to_plain_filters(const Tensor& weights, const kernels::Table& table);

/// The inverse, for weights that were of `type`.
Tensor from_plain_filters(const Tensor& filters, DType type);

/// For each output channel, the value that plain integer filters count from.
std::vector<int32_t> plain_zero_points(const ProductSpec& spec, DType weight_type,
                                       const FilterShape& shape);

/// Over one filter, with its zero point subtracted.
struct FilterSums {
  int64_t total = 0;
  int64_t magnitude = 0;  ///< At least the sum of the absolute values.
};

std::vector<FilterSums> sum_filters(const Tensor& filters, const std::vector<int32_t>& zero_points);

/// The entry for `output` of a list with one value, one a group, or one an output channel.
template <typename T>
T value_for_output(const std::vector<T>& values, const FilterShape& shape, size_t output) {
  if (values.size() == shape.outputs()) return values[output];
  return values[values.size() == 1 ? 0 : output / shape.group_outputs];
}

}  // namespace lowbit::ops
