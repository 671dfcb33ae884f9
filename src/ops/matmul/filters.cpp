#include "ops/matmul/filters.h"

#include <algorithm>

#include "kernels/staging/staging.h"
#include "ops/copy/transpose.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::ops {

Tensor to_plain_filters(const Tensor& weights, const kernels::Table& table) {
  Tensor dense = row_major(weights, calling_thread());
  if (dense.dtype() == DType::f32 || dense.dtype() == DType::s8) return dense;
  const bool is_integer = dense.dtype() == DType::u8;
  Tensor filters = Tensor::empty(is_integer ? DType::s8 : DType::f32, dense.shape());
  // Adding 128 to a byte and subtracting it are the same flip.
  const auto convert = is_integer ? table.staging.from_s8 : table.staging.from_f16;
  convert(dense.raw_data(), filters.raw_data(), static_cast<size_t>(dense.size()));
  return filters;
}

Tensor from_plain_filters(const Tensor& filters, DType type) {
  if (type == filters.dtype()) return filters;
  Tensor weights = Tensor::empty(type, filters.shape());
  if (type == DType::u8) {
    const auto* from = filters.data<int8_t>();
    std::transform(from, from + filters.size(), weights.data<uint8_t>(),
                   [](int8_t value) { return static_cast<uint8_t>(value + 128); });
  } else {
    cast_elements(filters, type, weights.raw_data());
  }
  return weights;
}

std::vector<int32_t> plain_zero_points(const ProductSpec& spec, DType weight_type,
                                       const FilterShape& shape) {
  std::vector<int32_t> zero_points(shape.outputs(), weight_type == DType::u8 ? -128 : 0);
  if (is_float(weight_type) || spec.plain_sums) return zero_points;
  for (size_t output = 0; output < zero_points.size(); ++output) {
    zero_points[output] += value_for_output(spec.weight_zero_points, shape, output);
  }
  return zero_points;
}

std::vector<FilterSums> sum_filters(const Tensor& filters,
                                    const std::vector<int32_t>& zero_points) {
  std::vector<FilterSums> all_sums(zero_points.size());
  if (filters.dtype() != DType::s8 || filters.size() == 0) return all_sums;
  const size_t depth = static_cast<size_t>(filters.size()) / zero_points.size();
  const auto* weight = filters.data<int8_t>();
  for (size_t output = 0; output < all_sums.size(); ++output) {
    const auto add = [&](size_t count) {
      int16_t total = 0;
      int16_t magnitude = 0;
      for (size_t i = 0; i < count; ++i) {
        const auto value = static_cast<int16_t>(weight[i] - zero_points[output]);
        total = static_cast<int16_t>(total + value);
        magnitude = static_cast<int16_t>(magnitude + std::max(value, static_cast<int16_t>(-value)));
      }
      weight += count;
      all_sums[output].total += total;
      all_sums[output].magnitude += magnitude;
    };
    // Pieces of a fixed length whose sums fit 16 bits, which the compiler vectorises.
    constexpr size_t kPiece = 128;
    for (size_t piece = 0; piece < depth / kPiece; ++piece) add(kPiece);
    add(depth % kPiece);
  }
  return all_sums;
}

}  // namespace lowbit::ops
