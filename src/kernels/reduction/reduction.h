// Reductions, in two passes: each block of the input is reduced to f32, then the blocks are merged.
// The input is read in packets of adjacent elements; ops/reduce/reduction_plan.h decides which.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/by_type.h"
#include "kernels/byte_range.h"

namespace lowbit::kernels {

inline constexpr size_t kReductionPacket = 16;
/// Items are reduced this many at a time.
inline constexpr size_t kReductionTile = 4;

/// One block: where its first packet lies and its results go, in elements.
struct ReductionItem {
  size_t input;
  size_t output;
  size_t width;  ///< How many lanes are results, if the packets' lanes are kept apart.
  size_t ahead;  ///< Where to prefetch, in place of `input`.
};

/// For each item, combines in order the packets at `item.input + term`.
struct ReductionTask {
  const void* input;
  size_t available;  ///< The elements from `input` on that may be read.
  float* output;
  const ReductionItem* items;  ///< Ascending by input.
  size_t item_count;           ///< A multiple of `kReductionTile`.
  const size_t* terms;         ///< At least one.
  size_t term_count;
  size_t whole_terms;  ///< The terms after these have only `short_width` lanes.
  size_t short_width;
  size_t reach;  ///< The largest term, plus `kReductionPacket`.
};

/// A long row is read in packets of this many lanes.
inline constexpr size_t kLongRowPacket = 64;

/// Reduces `length >= kLongRowPacket` adjacent elements at each item. Each lane of the packets is
/// one chain; then lanes 32 apart are combined, then 16, and so on.
struct LongRowTask {
  const void* input;
  float* output;
  const ReductionItem* items;
  size_t item_count;
  size_t length;
};

/// Merges `blocks` rows of results that lie `stride` apart, for `count` columns.
struct MergeTask {
  const float* input;
  void* output;
  size_t blocks;
  size_t stride;
  size_t count;
  /// A sum gives `float((sum - offset) * factor)`, in f64; an extreme gives `extreme - offset`.
  double offset;
  double factor;
  /// An 8-bit output encodes the result times one multiplier and then the other.
  float multipliers[2];
  ByteRange range;
};

struct CombinerKernels {
  /// Each lane is a result. All terms must be whole.
  ByStorageType<void(const ReductionTask&)> columns;
  /// The lanes are combined into one result.
  ByStorageType<void(const ReductionTask&)> rows;
  ByStorageType<void(const LongRowTask&)> long_rows;
  /// By the output's type.
  ByStorageType<void(const MergeTask&)> merge;
};

/// For each of `lines`, finds where its extreme is. A NaN is the extreme, and the zeros are equal.
/// With a `stride` of 1 the lines follow each other; otherwise they start at adjacent elements.
struct ExtremeSearch {
  const float* input;
  size_t length;  ///< From 1 to `kLongestSearch`.
  size_t stride;
  size_t lines;
  bool seeks_greatest;
  bool takes_last;
  int32_t* places;
};

inline constexpr size_t kLongestSearch = size_t{1} << 30;

/// Lists the elements that are beyond `bar` or unordered with it, and returns their number.
/// `places` has room for `length`.
using FindContenders = size_t(const float* input, size_t length, float bar, bool seeks_greatest,
                              uint32_t* places);

struct ReductionKernels {
  CombinerKernels sum;
  CombinerKernels minimum;
  CombinerKernels maximum;
  void (*find_extremes)(const ExtremeSearch&);
  FindContenders* find_contenders;
};

}  // namespace lowbit::kernels
