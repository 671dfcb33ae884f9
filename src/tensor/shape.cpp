#include "tensor/shape.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace lowbit {

int64_t element_count(std::span<const int64_t> shape) {
  // Zeros are skipped in the product so that every partial product is known to fit as well.
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t size : shape) {
    require(size >= 0, "the shape ", shape, " has a negative dimension");
    is_empty = is_empty || size == 0;
    if (size > 0 && __builtin_mul_overflow(count, size, &count)) {
      fail(ErrorCode::limit_exceeded, "the shape ", shape, " has too many elements");
    }
  }
  return is_empty ? 0 : count;
}

Strides row_major_strides(std::span<const int64_t> shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::vector<int> normalize_order(std::span<const int> order, size_t rank) {
  const std::vector<int64_t> given(order.begin(), order.end());
  require(order.size() == rank, "the order ", given, " does not list all ", rank, " axes");
  std::vector<int> result;
  for (const int item : order) {
    const auto axis = static_cast<int>(normalize_axis(item, rank));
    require(std::find(result.begin(), result.end(), axis) == result.end(), "axis ", axis,
            " is repeated in the order ", given);
    result.push_back(axis);
  }
  return result;
}

std::vector<int64_t> permuted(std::span<const int64_t> values, std::span<const int> order) {
  std::vector<int64_t> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(values[static_cast<size_t>(axis)]);
  return result;
}

AxisRange resolve_slice(size_t axis, int64_t size, int64_t start, int64_t stop, int64_t step) {
  require(step != 0, "a slice's step must not be zero");
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto resolve = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, lowest, lowest + size);
  };
  const int64_t distance = resolve(stop) - resolve(start);
  if (distance == 0 || (distance > 0) != (step > 0)) return {axis, 0, 0, 1};
  const int64_t count = (distance - (step > 0 ? 1 : -1)) / step + 1;
  return {axis, resolve(start), count, count > 1 ? step : 1};
}

Shape broadcast_shapes(std::span<const int64_t> a, std::span<const int64_t> b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t from_end = 1; from_end <= result.size(); ++from_end) {
    const int64_t left = from_end <= a.size() ? a[a.size() - from_end] : 1;
    const int64_t right = from_end <= b.size() ? b[b.size() - from_end] : 1;
    require(left == right || left == 1 || right == 1, "the shapes ", a, " and ", b,
            " do not broadcast");
    result[result.size() - from_end] = left == 1 ? right : left;
  }
  return result;
}

}  // namespace lowbit
