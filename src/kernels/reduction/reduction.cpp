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

// A short strip is read whole and its spare lanes are ignored, which is much faster than a partial
// load. A `Source` says where to read a strip.

template <typename T>
struct InPlace {
  LOWBIT_INLINE const T* operator()(const T* strip) const { return strip; }
};

/// Reads the strips that would pass the end of the input from a padded copy of it.
template <typename T>
class NearEnd {
 public:
  NearEnd(const T* input, size_t available) {
    const size_t count = min(available, kStripLanes - 1);
    start_ = input + available - count;
    for (size_t i = 0; i < count; ++i) copy_[i] = start_[i];
  }
  LOWBIT_INLINE const T* operator()(const T* strip) const {
    return strip < start_ ? strip : copy_ + (strip - start_);
  }

 private:
  const T* start_;
  T copy_[2 * kStripLanes] = {};
};

/// Combines `filter(value, part)` of the terms from `begin` to `end` into each strip of `tile`.
template <typename T, typename Source, typename Combiner, typename Filter>
LOWBIT_INLINE void add_terms(const ReductionTask& task, const ReductionItem* items, size_t begin,
                             size_t end, const Source& source, const Combiner& combine,
                             const Filter& filter, Tile& tile) {
  for (size_t term = begin; term < end; ++term) {
    const T* input = static_cast<const T*>(task.input) + task.terms[term];
    LOWBIT_UNROLL
    for (size_t i = 0; i < kReductionTile; ++i) {
      // A load that spans two cache lines is slow unless both are at hand. Narrower types are bound
      // by arithmetic instead.
      if constexpr (sizeof(T) == sizeof(float)) __builtin_prefetch(input + items[i].ahead);
      const T* strip = source(input + items[i].input);
      LOWBIT_UNROLL
      for (size_t part = 0; part < kStripVectors; ++part) {
        const F32 value = combine.enter(as_floats(load_lanes(strip + part * kLanes)));
        tile[i].parts[part] = combine(tile[i].parts[part], filter(value, part));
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

template <bool Rows, typename T, typename Source, typename Combiner>
LOWBIT_INLINE void reduce_tile(const ReductionTask& task, const ReductionItem* items,
                               const Source& source, const Combiner& combine) {
  Tile tile;
  LOWBIT_UNROLL
  for (Strip& strip : tile) {
    LOWBIT_UNROLL
    for (F32& part : strip.parts) part = combine.identity();
  }
  const auto whole = [](F32 value, size_t /*part*/) LOWBIT_INLINE_LAMBDA { return value; };
  add_terms<T>(task, items, 0, task.whole_terms, source, combine, whole, tile);
  if constexpr (Rows) {
    const auto shortened = [&](F32 value, size_t part) LOWBIT_INLINE_LAMBDA {
      return first_lanes(lanes_in_part(task.short_width, part)) ? value : combine.identity();
    };
    add_terms<T>(task, items, task.whole_terms, task.term_count, source, combine, shortened, tile);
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
    reduce_tile<Rows, T>(task, items, InPlace<T>{}, combine);
  }
  if (items == end) return;
  const NearEnd<T> source(static_cast<const T*>(task.input), task.available);
  for (; items < end; items += kReductionTile) reduce_tile<Rows, T>(task, items, source, combine);
}

LOWBIT_INLINE F32 merge_blocks(const MergeTask& task, const float* input, size_t count,
                               const Sum& /*combine*/) {
  DoubleSums total;
  for (size_t block = 0; block < task.blocks; ++block) {
    total.add(load_lanes(input + block * task.stride, count));
  }
  return total.round([&](F64 sums) { return (sums - task.offset) * task.factor; });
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
