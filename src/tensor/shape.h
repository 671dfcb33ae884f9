// Arithmetic on shapes and axes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lowbit/tensor.h"

namespace lowbit {

/// The product of the dimensions. Throws if one is negative or the product overflows.
int64_t element_count(std::span<const int64_t> shape);

Strides row_major_strides(std::span<const int64_t> shape);

/// Maps an axis in `[-rank, rank)` to `[0, rank)`; throws for any other.
size_t normalize_axis(int64_t axis, size_t rank);

/// `order` with its negative axes mapped; throws unless it lists each of `rank` axes once.
std::vector<int> normalize_order(std::span<const int> order, size_t rank);

/// The list whose item `i` is `values[order[i]]`, for a normalized `order`.
std::vector<int64_t> permuted(std::span<const int64_t> values, std::span<const int> order);

/// `count` indices along `axis`, from `start`, `step` apart.
struct AxisRange {
  size_t axis;
  int64_t start;
  int64_t count;
  int64_t step;
};

/// Python's `start:stop:step` on an axis of `size` indices.
AxisRange resolve_slice(size_t axis, int64_t size, int64_t start, int64_t stop, int64_t step);

/// NumPy's broadcasting rule; throws if the shapes do not fit it.
Shape broadcast_shapes(std::span<const int64_t> a, std::span<const int64_t> b);

}  // namespace lowbit
