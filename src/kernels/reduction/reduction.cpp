// 8-bit elements are reduced as floats too: a block's sum stays below 2^24 and the merged sum below
// 2^53, so both are exact.
#include "kernels/reduction/reduction.h"

#include "kernels/body.h"
#include "kernels/byte_encoder.h"
#include "kernels/combiners.h"
#include "simd/strip.h"

namespace lowbit::kernels {
namespace {

static_assert(kReductionStrip == kStripLanes);
using Tile = Strip[kReductionTile];

LOWBIT_INLINE F32 as_floats(F32 value) { return value; }
LOWBIT_INLINE F32 as_floats(I32 value) { return to_float(value); }

/// A short strip is read whole and its spare lanes are ignored, which is much faster than a partial
/// load. Only tiles `NearEnd` of the input must take care.
template <bool NearEnd, typename T>
LOWBIT_INLINE F32 read_part(const T* strip, size_t part, const T* end) {
  if constexpr (NearEnd) {
    const size_t count = lanes_in_part(static_cast<size_t>(end - strip), part);
    return count == 0 ? F32{} : as_floats(load_lanes(strip + part * kLanes, count));
  } else {
    return as_floats(load_lanes(strip + part * kLanes));
  }
}

/// Combines `filter(value, part)` of the terms from `begin` to `end` into each strip of `tile`.
template <bool NearEnd, typename T, typename Combiner, typename Filter>
LOWBIT_INLINE void add_terms(const ReductionTask& task, const ReductionItem* items, size_t begin,
                             size_t end, const Combiner& combine, const Filter& filter,
                             Tile& tile) {
  const auto* input = static_cast<const T*>(task.input);
  const T* starts[kReductionTile];
  LOWBIT_UNROLL
  for (size_t i = 0; i < kReductionTile; ++i) starts[i] = input + items[i].input;
  for (size_t term = begin; term < end; ++term) {
    const size_t offset = task.terms[term];
    LOWBIT_UNROLL
    for (size_t i = 0; i < kReductionTile; ++i) {
      LOWBIT_UNROLL
      for (size_t part = 0; part < kStripVectors; ++part) {
        const F32 value = read_part<NearEnd>(starts[i] + offset, part, input + task.available);
        tile[i].parts[part] = combine(tile[i].parts[part], filter(combine.enter(value), part));
      }
    }
  }
}

template <typename Combiner>
LOWBIT_INLINE void write_columns(const Tile& tile, const ReductionItem* items, float* output,
                                 const Combiner& combine) {
  LOWBIT_UNROLL
  for (size_t i = 0; i < kReductionTile; ++i) {
    const ReductionItem item = items[i];
    LOWBIT_UNROLL
    for (size_t part = 0; part < kStripVectors; ++part) {
      const F32 result = combine.leave(tile[i].parts[part]);
      if (item.width >= (part + 1) * kLanes) {
        store_lanes(output + item.output + part * kLanes, result);
      } else if (item.width > part * kLanes) {
        store_lanes(output + item.output + part * kLanes, result, item.width % kLanes);
      }
    }
  }
}

template <bool NearEnd, bool Rows, typename T, typename Combiner>
LOWBIT_INLINE void reduce_tile(const ReductionTask& task, const ReductionItem* items,
                               const Combiner& combine) {
  Tile tile;
  LOWBIT_UNROLL
  for (Strip& strip : tile) {
    LOWBIT_UNROLL
    for (F32& part : strip.parts) part = combine.identity();
  }
  const auto whole = [](F32 value, size_t /*part*/) LOWBIT_INLINE_LAMBDA { return value; };
  add_terms<NearEnd, T>(task, items, 0, task.whole_terms, combine, whole, tile);
  if constexpr (Rows) {
    const auto shortened = [&](F32 value, size_t part) LOWBIT_INLINE_LAMBDA {
      return first_lanes(lanes_in_part(task.short_width, part)) ? value : combine.identity();
    };
    add_terms<NearEnd, T>(task, items, task.whole_terms, task.term_count, combine, shortened, tile);
    const F32 results = combine.leave(fold_four(tile, combine));
    LOWBIT_UNROLL
    for (size_t i = 0; i < kReductionTile; ++i) {
      task.output[items[i].output] = results[i * kLanes / 4];
    }
  } else {
    write_columns(tile, items, task.output, combine);
  }
}

template <bool Rows, typename T, typename Combiner>
void reduce(const ReductionTask& shared) {
  const ReductionTask task = shared;
  const Combiner combine{};
  const ReductionItem* items = task.items;
  const ReductionItem* end = items + task.item_count;
  for (; items < end; items += kReductionTile) {
    if (items[kReductionTile - 1].input + task.reach > task.available) break;
    reduce_tile<false, Rows, T>(task, items, combine);
  }
  for (; items < end; items += kReductionTile) reduce_tile<true, Rows, T>(task, items, combine);
}

LOWBIT_INLINE F32 merge_blocks(const MergeTask& task, const float* input, size_t count,
                               const Sum& /*combine*/) {
  F64 total{};
  for (size_t block = 0; block < task.blocks; ++block) {
    total += __builtin_convertvector(load_lanes(input + block * task.stride, count), F64);
  }
  return __builtin_convertvector((total - task.offset) * task.factor, F32);
}

template <bool Maximum>
LOWBIT_INLINE F32 merge_blocks(const MergeTask& task, const float* input, size_t count,
                               const Extreme<Maximum>& combine) {
  F32 total = combine.identity();
  for (size_t block = 0; block < task.blocks; ++block) {
    total = combine(total, combine.enter(load_lanes(input + block * task.stride, count)));
  }
  return combine.leave(total) - static_cast<float>(task.offset);
}

template <typename T, typename Combiner>
void merge(const MergeTask& shared) {
  const MergeTask task = shared;
  const Combiner combine{};
  for_each_piece<kLanes>(task.count, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 result = merge_blocks(task, task.input + offset, count, combine);
    T* output = static_cast<T*>(task.output) + offset;
    if constexpr (sizeof(T) == 1) {
      const F32 level = result * task.multipliers[0] * task.multipliers[1];
      store_bytes(output, ByteEncoder(task.range)(level, level, level, level), count);
    } else {
      store_lanes(output, result, count);
    }
  });
}

template <bool Rows, typename Combiner>
constexpr ByType<void(const ReductionTask&)> kReducers = {
    reduce<Rows, float, Combiner>, reduce<Rows, Half, Combiner>, reduce<Rows, uint8_t, Combiner>,
    reduce<Rows, int8_t, Combiner>};

template <typename Combiner>
constexpr CombinerKernels kKernels = {
    .columns = kReducers<false, Combiner>,
    .rows = kReducers<true, Combiner>,
    .merge = {merge<float, Combiner>, merge<Half, Combiner>, merge<uint8_t, Combiner>,
              merge<uint8_t, Combiner>}};

}  // namespace

LOWBIT_DEFINE_KERNELS(ReductionKernels, reduction) = {
    .sum = kKernels<Sum>, .minimum = kKernels<Extreme<false>>, .maximum = kKernels<Extreme<true>>};

}  // namespace lowbit::kernels
