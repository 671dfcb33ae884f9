// Packing u8 digits into words, and back. Each group of digits makes one number, and the numbers of
// a row make one stream of bits, lowest first.
#pragma once

#include <optional>

#include "ops/step.h"

namespace lowbit::ops {

struct DigitCode {
  uint64_t radix;
  size_t group_size;
  size_t group_bits;
};

/// Packs the rows along `axis` into words; or with a count, unpacks that many digits from each.
Step digit_packing_step(const DigitCode& code, DType word, Shape shape, int64_t axis,
                        std::optional<int64_t> unpacked_count);

}  // namespace lowbit::ops
