// Products of floats with weights in the block formats of GGUF files.
//
// A panel is as wide as those of kernels/gemm, and has a record for each stored block. A record
// holds the blocks of all the panel's columns, interleaved: first their 16-bit fields as
// [field][column], then all else as [32-bit word][column]. So it is no larger than the file's
// blocks, and a vector of words has four neighbouring weights of each column.
//
// Rows are quantized to s8 in blocks of 32, as kernels/block_scale.h says. With `p` a row's levels
// and `a` their scale, each run of weights `q` that shares a scale adds to a sum that starts at +0:
//
//   weights (q - zero) * scale:  sum = fma(float(sum(p * (q - zero))), a * scale, sum)
//   weights q * scale + offset:  sum = fma(fma(float(sum(p * q)), scale, float(sum(p)) * offset),
//                                          a, sum)
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

enum class GgufType : uint8_t {
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
  count,
};

/// Rows and panels are worked through in slabs of this many elements. The last may be shorter.
inline constexpr size_t kSlabDepth = 256;

/// A lone row may take this many panels at once, since memory serves several streams faster.
inline constexpr size_t kMostStreams = 2;

struct GgufJob {
  const std::byte* panel;
  size_t panel_count;  ///< 1 if there are several rows.
  size_t panel_stride;
  size_t depth;
  const std::byte* rows;  ///< Quantized, as [slab][row].
  size_t slab_stride;
  size_t row_count;
  float* sums;  ///< [row or panel][panel columns].
};

struct GgufTypeKernels {
  size_t row_slab_bytes;
  /// Makes a panel of `count` stored rows, which lie `row_bytes` apart. The last one is repeated to
  /// fill the panel.
  void (*pack)(const std::byte* rows, size_t row_bytes, size_t count, std::byte* panel);
  /// Types that have the same function here can share their quantized rows.
  void (*quantize_row)(const float* row, size_t depth, std::byte* to, size_t slab_stride);
  void (*multiply)(const GgufJob& job);
  /// Writes the weights of one slab, from `records` on, as a panel for kernels/gemm.
  void (*dequantize)(const std::byte* records, size_t depth, float* to);
};

struct GgufProductKernels {
  GgufTypeKernels types[static_cast<size_t>(GgufType::count)];
};

}  // namespace lowbit::kernels
