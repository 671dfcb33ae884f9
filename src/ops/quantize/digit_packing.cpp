#include "ops/quantize/digit_packing.h"

#include <algorithm>

#include "base/parallel.h"
#include "ops/copy/copying.h"
#include "tensor/dtype.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrainDigits = 4096;

// The digits and words of a row are `inner` elements apart. Words are little-endian.
struct Rows {
  DigitCode code;
  size_t count;
  size_t inner;
  size_t digits;
  size_t words;
  size_t word_bytes;

  size_t byte_of(size_t bit) const {
    return bit / 8 / word_bytes * inner * word_bytes + bit / 8 % word_bytes;
  }

  void pack(const uint8_t* from, uint8_t* to) const {
    for (size_t bit = 0; bit < words * word_bytes * 8; bit += 8) to[byte_of(bit)] = 0;
    for (size_t first = 0, bit = 0; first < digits; first += code.group_size) {
      uint64_t number = 0;
      for (size_t i = std::min(first + code.group_size, digits); i-- > first;) {
        number = number * code.radix + from[i * inner];
      }
      for (size_t i = 0; i < code.group_bits; ++i, ++bit) {
        to[byte_of(bit)] |= static_cast<uint8_t>((number >> i & 1) << bit % 8);
      }
    }
  }

  void unpack(const uint8_t* from, uint8_t* to) const {
    for (size_t first = 0, bit = 0; first < digits; first += code.group_size) {
      uint64_t number = 0;
      for (size_t i = 0; i < code.group_bits; ++i, ++bit) {
        number |= (uint64_t{from[byte_of(bit)]} >> bit % 8 & 1) << i;
      }
      for (size_t i = first; i < std::min(first + code.group_size, digits);
           ++i, number /= code.radix) {
        to[i * inner] = static_cast<uint8_t>(number % code.radix);
      }
    }
  }

  void run(bool packs, const Buffers& buffers, Executor& executor) const {
    const auto* from = static_cast<const uint8_t*>(buffers.inputs[0]);
    auto* to = static_cast<uint8_t*>(buffers.outputs[0]);
    parallel_ranges(executor, count, kGrainDigits / digits, [&](size_t row, size_t end, int) {
      for (; row < end; ++row) {
        const size_t digit = row / inner * digits * inner + row % inner;
        const size_t word = (row / inner * words * inner + row % inner) * word_bytes;
        packs ? pack(from + digit, to + word) : unpack(from + word, to + digit);
      }
    });
  }
};

}  // namespace

Step digit_packing_step(const DigitCode& code, DType word, Shape shape, int64_t axis,
                        std::optional<int64_t> unpacked_count) {
  const bool packs = !unpacked_count;
  const size_t along = normalize_axis(axis, shape.size());
  const auto digits = static_cast<size_t>(unpacked_count.value_or(shape[along]));
  const size_t words =
      ceil_div(checked_mul(ceil_div(digits, code.group_size), code.group_bits), bit_width(word));
  require(packs || words == static_cast<size_t>(shape[along]), digits, " digits take ", words,
          " words, but there are ", shape[along]);
  const size_t inner = count_of(shape, along + 1, shape.size());
  const size_t count = count_of(shape, 0, along) * inner;
  const Rows rows{code, count, inner, digits, words, element_size(word)};
  shape[along] = static_cast<int64_t>(packs ? words : digits);
  const auto run = [=](const Buffers& buffers, Executor& executor) {
    rows.run(packs, buffers, executor);
  };
  return {.output_shape = shape, .kernel = "packing/loop", .run = run};
}

}  // namespace lowbit::ops
