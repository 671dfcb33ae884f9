#include "graph/tensor_type.h"

#include <algorithm>

#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::graph {

int64_t TensorType::dimension(int64_t axis) const {
  const int64_t rank = shape ? std::ssize(*shape) : 0;
  if (axis < -rank || axis >= rank) return kUnknown;
  return (*shape)[normalize_axis(axis, shape->size())];
}

int64_t TensorType::size() const { return shape ? known_product(*shape) : kUnknown; }

std::optional<Shape> either_shape(std::optional<Shape> a, const std::optional<Shape>& b) {
  if (!a || !b || a->size() != b->size()) return {};
  for (size_t axis = 0; axis < a->size(); ++axis) {
    if ((*a)[axis] != (*b)[axis]) (*a)[axis] = kUnknown;
  }
  return a;
}

std::string kind_of(const TensorType& type) {
  if (type.is_optional)
    return text("an optional ", type.is_sequence ? "sequence of " : "", type.dtype);
  return text(type.is_sequence ? "a sequence of " : "", type.dtype);
}

int64_t known_product(std::span<const int64_t> dimensions) {
  const bool known = std::find(dimensions.begin(), dimensions.end(), kUnknown) == dimensions.end();
  return known ? element_count(dimensions) : kUnknown;
}

std::optional<Shape> broadcast_known(const std::optional<Shape>& a, const std::optional<Shape>& b) {
  if (!a || !b) return {};
  Shape result = a->size() >= b->size() ? *a : *b;
  const Shape& shorter = a->size() >= b->size() ? *b : *a;
  auto size = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*size == 1 || (*size == kUnknown && other != 1)) *size = other;
    require(other == *size || other == 1 || other == kUnknown, "the shapes ", *a, " and ", *b,
            " do not broadcast");
    ++size;
  }
  return result;
}

}  // namespace lowbit::graph
