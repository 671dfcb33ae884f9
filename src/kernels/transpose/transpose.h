// Transposing a matrix of 1-, 2-, 4- or 8-byte elements of any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

/// The source has `rows` rows of `columns` elements; the destination, which must not overlap it,
/// has `columns` rows of `rows`. Strides are from row to row, in bytes.
struct TransposeArgs {
  const uint8_t* from;
  ptrdiff_t from_stride;
  uint8_t* to;
  ptrdiff_t to_stride;
  ptrdiff_t rows;
  ptrdiff_t columns;
};

struct TransposeKernels {
  void (*transpose)(TransposeArgs args, size_t element_size);
};

}  // namespace lowbit::kernels
