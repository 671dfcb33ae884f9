// Attention over a cache of keys and values, a page at a time.
//
// A page holds `kPageTokens` positions of one head, in f16, or in s8 with a scale for each key and
// each value. Its keys are transposed, so that both products run with vectors across their outputs
// and each sum is one chain of `fma`. Every page gets a softmax of its own, and the pages' results
// are then merged in order. So the bits depend neither on which thread took a page, nor on which
// other queries were there.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lowbit::kernels {

inline constexpr size_t kPageTokens = 128;
/// Values and results are padded to a multiple of this many elements.
inline constexpr size_t kValueGrain = 16;

/// A page is its keys, its values, and for s8 their scales.
struct PageLayout {
  size_t head_size;
  size_t padded_size;
  size_t values_offset;
  size_t scales_offset;
  size_t bytes;
};

/// The positions of a page that a query sees; perhaps none.
struct Visible {
  uint32_t begin;
  uint32_t end;
};

/// Follows the `padded_size` weighted values of each row of a result, and is as long as a grain.
struct SoftmaxTail {
  float peak;
  float total;  ///< Of `exp(score - peak)`. The row is empty if it is 0.
  float unused[kValueGrain - 2];
};

struct PageJob {
  const std::byte* page;
  const std::byte* upcoming;  ///< The page of the next job, whose keys are fetched during this one.
  const float* queries;       ///< [row][head_size], scaled.
  const Visible* visible;     ///< Neither end may fall from one row to the next.
  size_t rows;
  float softcap;  ///< Applied if positive.
  float* results;
};

struct CacheTypeKernels {
  /// f16 saturates. s8 is quantized as kernels/block_scale.h says.
  void (*append)(const PageLayout& layout, const float* key, const float* value, size_t position,
                 std::byte* page);
  void (*attend)(const PageLayout& layout, const PageJob& job);
};

struct CachedAttentionKernels {
  CacheTypeKernels f16;
  CacheTypeKernels s8;
  /// Takes the results of a later page into those of the pages before it.
  void (*merge)(const PageLayout& layout, const float* later, size_t rows, float* results);
  void (*scale)(const float* from, size_t count, float factor, float* to);
};

}  // namespace lowbit::kernels
