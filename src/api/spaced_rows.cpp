#include "api/spaced_rows.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/parallel.h"
#include "tensor/dtype.h"

namespace lowbit::api {
namespace {

// The bytes that repay waking a thread.
constexpr size_t kRowCopyGrain = 65536;

// Calls `copy(row, offset in contiguous memory, bytes)`.
template <typename Copy>
void for_each_spaced_row(const Tensor& tensor, Executor& executor, const Copy& copy) {
  if (tensor.size() == 0) return;
  const Shape& shape = tensor.shape();
  const auto element = static_cast<int64_t>(element_size(tensor.dtype()));
  const auto bytes = static_cast<size_t>(shape.back() * element);
  const auto copy_some = [&](size_t begin, size_t end, int /*thread*/) {
    for (size_t row = begin; row < end; ++row) {
      int64_t offset = 0;
      auto rest = static_cast<int64_t>(row);
      for (size_t axis = shape.size() - 1; axis-- > 0; rest /= shape[axis]) {
        offset += rest % shape[axis] * tensor.strides()[axis];
      }
      copy(static_cast<std::byte*>(tensor.raw_data()) + offset * element, row * bytes, bytes);
    }
  };
  parallel_ranges(executor, tensor.byte_size() / bytes, kRowCopyGrain / bytes, copy_some);
}

}  // namespace

bool has_whole_rows(const Tensor& tensor) {
  return tensor.is_contiguous() || tensor.shape().back() == 1 || tensor.strides().back() == 1;
}

bool has_distinct_rows(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto place = [&](size_t axis) { return std::pair(std::abs(tensor.strides()[axis]), axis); };
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) continue;
    int64_t spanned = 0;
    for (size_t inner = 0; inner < shape.size(); ++inner) {
      if (place(inner) < place(axis)) spanned += (shape[inner] - 1) * place(inner).first;
    }
    if (place(axis).first <= spanned) return false;
  }
  return true;
}

void gather_rows(const Tensor& from, std::byte* to, Executor& executor) {
  for_each_spaced_row(from, executor, [to](const std::byte* row, size_t offset, size_t bytes) {
    std::memcpy(to + offset, row, bytes);
  });
}

void scatter_rows(const std::byte* from, const Tensor& to, Executor& executor) {
  for_each_spaced_row(to, executor, [from](std::byte* row, size_t offset, size_t bytes) {
    std::memcpy(row, from + offset, bytes);
  });
}

}  // namespace lowbit::api
