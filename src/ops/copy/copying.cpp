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

void copy_items(std::byte* to, ptrdiff_t to_stride, const std::byte* from, ptrdiff_t from_stride,
                size_t bytes, size_t count) {
  const auto for_each_item = [&](const auto& copy) {
    for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(count); ++i)
      copy(to + i * to_stride, from + i * from_stride);
  };
  // Two moves of a fixed size, which overlap unless the item has just twice that size.
  const auto in_two_moves = [&]<size_t Size>() {
    for_each_item([last = bytes - Size](std::byte* item, const std::byte* source) {
      std::memcpy(item, source, Size);
      std::memcpy(item + last, source + last, Size);
    });
  };
  if (bytes > 128)
    return for_each_item(
        [bytes](std::byte* item, const std::byte* source) { std::memcpy(item, source, bytes); });
  if (bytes > 64) return in_two_moves.operator()<64>();
  if (bytes > 32) return in_two_moves.operator()<32>();
  if (bytes > 16) return in_two_moves.operator()<16>();
  if (bytes > 8) return in_two_moves.operator()<8>();
  if (bytes >= 4) return in_two_moves.operator()<4>();
  if (bytes >= 2) return in_two_moves.operator()<2>();
  if (bytes == 1) in_two_moves.operator()<1>();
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
