#include "ops/copy/copying.h"

#include <array>

#include "base/parallel.h"
#include "tensor/dtype.h"

namespace lowbit::ops {

size_t count_of(const Shape& shape, size_t begin, size_t end) {
  return static_cast<size_t>(element_count(std::span(shape).subspan(begin, end - begin)));
}

size_t bytes_from(DType type, const Shape& shape, size_t axis) {
  if (is_sub_byte(type))
    fail(ErrorCode::unsupported, "moving ", type, " elements is not supported");
  return checked_mul(count_of(shape, axis, shape.size()), element_size(type));
}

void copy_bytes(std::byte* to, const std::byte* from, size_t bytes, Executor& executor) {
  if (to == from) return;
  parallel_ranges(executor, bytes, kGrainBytes, [&](size_t begin, size_t end, int) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

Fill::Fill(const void* element, size_t size) {
  for (size_t at = 0; at < sizeof pattern_; at += size) {
    std::memcpy(reinterpret_cast<std::byte*>(&pattern_) + at, element, size);
  }
}

Fill::Fill(const Tensor& element) {
  require(element.size() == 1, "the fill value has shape ", element.shape(),
          ", but must be one value");
  *this = Fill(element.raw_data(), bytes_from(element.dtype(), {}, 0));
}

void Fill::operator()(std::byte* to, size_t bytes) const {
  if (bytes == 0) return;
  const auto low = static_cast<uint8_t>(pattern_);
  if (pattern_ == low * uint64_t{0x0101010101010101}) {
    std::memset(to, low, bytes);
    return;
  }
  std::array<uint64_t, 8> block{};
  block.fill(pattern_);
  for (; bytes >= sizeof block; bytes -= sizeof block, to += sizeof block) {
    std::memcpy(to, block.data(), sizeof block);
  }
  std::memcpy(to, block.data(), bytes);
}

void Fill::operator()(std::byte* to, size_t bytes, Executor& executor) const {
  parallel_ranges(executor, bytes, kGrainBytes,
                  [&](size_t begin, size_t end, int) { (*this)(to + begin, end - begin); });
}

void Indices::check(size_t count, int64_t length, size_t first, size_t stride) const {
  for (size_t i = 0; i < count; ++i) {
    const int64_t index = (*this)[first + i * stride];
    if (index >= -length && index < length) continue;
    fail(ErrorCode::invalid_argument, "the index ", index, " is out of range for an axis of size ",
         length);
  }
}

}  // namespace lowbit::ops
