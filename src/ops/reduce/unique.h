#pragma once

#include <optional>
#include <vector>

#include "lowbit/tensor.h"

namespace lowbit::ops {

/// The distinct slices along an axis, or without one the distinct elements, in ascending order or
/// else in that of their first places. There follow, in s64: those places, each slice's index among
/// the distinct ones, and their counts. All NaNs are one value above the rest, and -0 equals 0.
std::vector<Tensor> unique_slices(const Tensor& input, std::optional<int64_t> axis, bool is_sorted);

}  // namespace lowbit::ops
