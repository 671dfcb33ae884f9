#include "tensor/strided.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "tensor/dtype.h"
#include "tensor/watch.h"

namespace lowbit {

std::vector<CopyAxis> merge_axes(const Shape& shape, const Strides& from, const Strides& to) {
  std::vector<CopyAxis> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const CopyAxis next = {shape[axis], from[axis], to[axis]};
    if (next.size == 1) continue;
    if (!axes.empty() && axes.back().from == next.size * next.from &&
        axes.back().to == next.size * next.to) {
      axes.back() = {axes.back().size * next.size, next.from, next.to};
    } else {
      axes.push_back(next);
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

AddressRange address_range(const Tensor& tensor) {
  if (tensor.size() == 0) return {};
  int64_t before = 0;
  // A packed view may start at the last element of its byte.
  const bool may_start_late = is_sub_byte(tensor.dtype()) && !tensor.is_contiguous();
  int64_t after = may_start_late ? static_cast<int64_t>(8 / bit_width(tensor.dtype())) : 1;
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    const int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    (reach < 0 ? before : after) += std::abs(reach);
  }
  const uintptr_t first = TensorAccess::address_of(tensor);
  return {first - storage_size(tensor.dtype(), before),
          first + storage_size(tensor.dtype(), after)};
}

std::vector<int> memory_order(const Tensor& tensor) {
  const auto stride = [&](int axis) {
    return std::abs(tensor.strides()[static_cast<size_t>(axis)]);
  };
  std::vector<int> order(tensor.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> places = order;
  std::erase_if(places, [&](int axis) {
    return tensor.shape()[static_cast<size_t>(axis)] == 1 || stride(axis) == 0;
  });
  std::vector<int> sorted = places;
  // Under clang, the stable_sort of libstdc++ 12 gives a warning.
  std::sort(sorted.begin(), sorted.end(),
            [&](int a, int b) { return stride(a) != stride(b) ? stride(a) > stride(b) : a < b; });
  for (size_t i = 0; i < places.size(); ++i) order[static_cast<size_t>(places[i])] = sorted[i];
  return order;
}

std::vector<int> inverse_order(std::span<const int> order) {
  std::vector<int> inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) {
    inverse[static_cast<size_t>(order[i])] = static_cast<int>(i);
  }
  return inverse;
}

}  // namespace lowbit
