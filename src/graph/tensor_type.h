// What is known of a value before any input is seen.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lowbit/tensor.h"

namespace lowbit::graph {

/// Axes, sizes or indices.
using Ints = std::vector<int64_t>;

inline constexpr int64_t kUnknown = -1;
/// Far above any real model; it keeps a damaged file from asking for a shape of billions of axes.
inline constexpr size_t kMaxRank = 32;

struct TensorType {
  DType dtype = DType::f32;
  /// Absent if even the rank is unknown. A size may be `kUnknown`; any other is certain.
  std::optional<Shape> shape = {};
  /// A list of such tensors, and a value that may be absent. Only control flow takes these.
  bool is_sequence = false;
  bool is_optional = false;

  bool is_tensor() const { return !is_sequence && !is_optional; }
  bool has_rank(size_t rank) const { return shape && shape->size() == rank; }
  /// The size of an axis, negative ones counting from the end; `kUnknown` if there is no such axis.
  int64_t dimension(int64_t axis) const;
  /// The number of elements, or `kUnknown`.
  int64_t size() const;
};

/// What is certain of a shape that may be either of these.
std::optional<Shape> either_shape(std::optional<Shape> a, const std::optional<Shape>& b);

/// Such as "f32" or "an optional sequence of f32".
std::string kind_of(const TensorType& type);

/// The product of some dimensions, or `kUnknown` if one of them is.
int64_t known_product(std::span<const int64_t> dimensions);

/// `broadcast_shapes` for shapes that are known in part.
std::optional<Shape> broadcast_known(const std::optional<Shape>& a, const std::optional<Shape>& b);

}  // namespace lowbit::graph
