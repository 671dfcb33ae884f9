#include "ops/matmul/filters.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/dispatch.h"
#include "kernels/staging/staging.h"
#include "ops/copy/transpose.h"
#include "ops/elementwise/cast.h"
#include "ops/packing_memo.h"
#include "tensor/dtype.h"

namespace lowbit::ops {

Tensor plain_filters(const Tensor& weights, size_t first, size_t count) {
  const Tensor some =
      weights.slice(0, static_cast<int64_t>(first), static_cast<int64_t>(first + count));
  Tensor dense = row_major(some, calling_thread());
  if (dense.dtype() != DType::u8) return dense;
  Tensor filters = Tensor::empty(DType::s8, dense.shape());
  // Adding 128 to a byte and subtracting it are the same flip.
  kernels::active().staging.from_s8(dense.raw_data(), filters.raw_data(),
                                    static_cast<size_t>(dense.size()));
  return filters;
}

Tensor filters_to_pack(const Tensor& weights, const FilterShape& shape) {
  // Smaller integer ones are read more than once, which is quicker from a copy.
  constexpr int64_t kLeastUncopied = int64_t{8} << 20;
  const bool is_large_matrix = shape.taps == 1 && weights.size() >= kLeastUncopied;
  const bool is_plain = weights.dtype() != DType::u8 && weights.is_contiguous();
  if (is_plain || (shape.groups == 1 && (is_float(weights.dtype()) || is_large_matrix)))
    return weights;
  return memoized({weights}, "plain filters",
                  [&] { return plain_filters(weights, 0, shape.outputs()); });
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

Tensor empty_filters(DType type, const FilterShape& shape) {
  return Tensor::empty(
      type, {static_cast<int64_t>(shape.outputs()), static_cast<int64_t>(shape.depth())});
}

Tensor widened_filters(const Tensor& filters) {
  if (filters.dtype() == DType::f32) return filters;
  const kernels::StagingKernels& copies = kernels::active().staging;
  Tensor wide = Tensor::empty(DType::f32, filters.shape());
  (filters.dtype() == DType::f16 ? copies.from_f16 : copies.from_bf16)(
      filters.raw_data(), wide.raw_data(), static_cast<size_t>(filters.size()));
  return wide;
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

namespace {

// The sum of the distances of some weights from one value. Inlined with a constant, it would
// lose its form.
[[gnu::noinline]] int64_t sum_distances(const int8_t* weights, size_t count, int32_t from) {
  // The compiler knows this form, in unsigned bytes and whole pieces, as a vector instruction.
  constexpr size_t kPiece = 16;
  constexpr size_t kMostPieces = 1 << 16;
  const auto origin = static_cast<uint8_t>(from + 128);
  const auto distance = [&](size_t i) {
    return std::abs(static_cast<uint8_t>(weights[i] ^ 0x80) - origin);
  };
  int64_t total = 0;
  while (count >= kPiece) {
    const size_t whole = std::min(count / kPiece, kMostPieces) * kPiece;
    int32_t sum = 0;
    for (size_t i = 0; i < whole; ++i) sum += distance(i);
    total += sum;
    weights += whole;
    count -= whole;
  }
  for (size_t i = 0; i < count; ++i) total += distance(i);
  return total;
}

std::vector<FilterSums> sum_integer_filters(const Tensor& filters,
                                            const std::vector<int32_t>& zero_points) {
  constexpr size_t kFiltersAtOnce = 256;
  const size_t outputs = zero_points.size();
  const size_t depth = static_cast<size_t>(filters.size()) / outputs;
  std::vector<FilterSums> sums(outputs);
  for (size_t first = 0; first < outputs; first += kFiltersAtOnce) {
    const size_t count = std::min(kFiltersAtOnce, outputs - first);
    const Tensor some = plain_filters(filters, first, count);
    const auto* filter = some.data<int8_t>();
    for (size_t output = first; output < first + count; ++output, filter += depth) {
      const int64_t lowest_total = static_cast<int64_t>(depth) * (-128 - zero_points[output]);
      sums[output] = {lowest_total + sum_distances(filter, depth, -128),
                      sum_distances(filter, depth, zero_points[output])};
    }
  }
  return sums;
}

}  // namespace

std::vector<FilterSums> sum_filters(const Tensor& filters,
                                    const std::vector<int32_t>& zero_points) {
  if (is_float(filters.dtype()) || filters.size() == 0) {
    return std::vector<FilterSums>(zero_points.size());
  }
  return memoized({filters}, text("sums ", recipe_part(zero_points)),
                  [&] { return sum_integer_filters(filters, zero_points); });
}

}  // namespace lowbit::ops
