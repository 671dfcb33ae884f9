#include "ops/reduce/unique.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/memory_account.h"
#include "ops/copy/movement.h"
#include "ops/elementwise/cast.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

// Integers that are ordered as the elements are.
std::vector<int64_t> ordered_keys(const Tensor& elements) {
  std::vector<int64_t> keys(static_cast<size_t>(elements.size()));
  const bool is_real = is_float(elements.dtype());
  if (!is_real) cast_elements(elements, DType::s64, keys.data());
  if (elements.dtype() == DType::u64) {
    for (int64_t& key : keys) key ^= INT64_MIN;
  }
  if (!is_real) return keys;
  std::ranges::transform(elements_as<double>(elements), keys.begin(), [](double value) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    return std::isnan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude;
  });
  return keys;
}

Tensor picked_slices(const Tensor& data, const Tensor& places, size_t axis) {
  const Step step = gather_step(data.dtype(), data.shape(), DType::s64, places.shape(),
                                static_cast<int64_t>(axis));
  Tensor result = Tensor::empty(data.dtype(), step.output_shape);
  const std::array<const void*, 2> inputs = {data.raw_data(), places.raw_data()};
  const std::array outputs = {result.raw_data()};
  if (result.size() > 0) step.run({inputs, outputs}, calling_thread());
  return result;
}

}  // namespace

std::vector<Tensor> unique_slices(const Tensor& input, std::optional<int64_t> axis,
                                  bool is_sorted) {
  const Tensor data = axis ? input : input.reshape({input.size()});
  const size_t along = normalize_axis(axis.value_or(0), data.shape().size());
  const auto count = static_cast<size_t>(data.shape()[along]);
  check_memory(checked_add(2 * static_cast<size_t>(data.size()), checked_mul<size_t>(count, 6)),
               sizeof(int64_t));
  std::vector<int> axes(data.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  const auto moved = axes.begin() + static_cast<ptrdiff_t>(along);
  std::rotate(axes.begin(), moved, moved + 1);
  const std::vector<int64_t> keys = ordered_keys(data.permute(axes));
  const size_t width = count == 0 ? 0 : keys.size() / count;
  const auto slice = [&](size_t i) { return std::span(keys).subspan(i * width, width); };

  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::ranges::lexicographical_compare, slice);
  // Runs of equal slices in that order. Each begins with the first in the input.
  std::vector<std::span<const size_t>> runs;
  for (size_t begin = 0, end = 0; begin < count; begin = end) {
    while (end < count && std::ranges::equal(slice(order[begin]), slice(order[end]))) ++end;
    const std::span run(&order[begin], end - begin);
    std::iter_swap(run.begin(), std::ranges::min_element(run));
    runs.emplace_back(run);
  }
  if (!is_sorted) std::ranges::sort(runs, {}, [](std::span<const size_t> run) { return run[0]; });

  std::vector<int64_t> firsts(runs.size());
  std::vector<int64_t> counts(runs.size());
  std::vector<int64_t> inverse(count);
  for (size_t i = 0; i < runs.size(); ++i) {
    firsts[i] = static_cast<int64_t>(runs[i][0]);
    counts[i] = std::ssize(runs[i]);
    for (const size_t place : runs[i]) inverse[place] = static_cast<int64_t>(i);
  }
  const Tensor places = vector_tensor(firsts);
  return {picked_slices(data, places, along), places, vector_tensor(inverse),
          vector_tensor(counts)};
}

}  // namespace lowbit::ops
