// 8-bit elements are reduced as floats too: a block's sum stays below 2^24 and the merged sum below
// 2^53, so both are exact.
#include "kernels/reduction/reduction.h"

#include "kernels/body.h"
#include "kernels/byte_encoder.h"
#include "kernels/combiners.h"
#include "kernels/reduction/ranking.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

static_assert(kReductionPacket == kPacketLanes);
using Tile = Packet[kReductionTile];

LOWBIT_INLINE F32 as_floats(F32 value) { return value; }
LOWBIT_INLINE F32 as_floats(I32 value) { return to_float(value); }

// A short packet is read whole and its spare lanes are ignored, which is much faster than a partial
// load. A `Source` says where to read a packet.

template <typename T>
struct InPlace {
  LOWBIT_INLINE const T* operator()(const T* packet) const { return packet; }
};

/// Reads the packets that would pass the end of the input from a padded copy of it.
template <typename T>
class NearEnd {
 public:
  NearEnd(const T* input, size_t available) {
    const size_t count = min(available, kPacketLanes - 1);
    start_ = input + available - count;
    for (size_t i = 0; i < count; ++i) copy_[i] = start_[i];
  }
  LOWBIT_INLINE const T* operator()(const T* packet) const {
    return packet < start_ ? packet : copy_ + (packet - start_);
  }

 private:
  const T* start_;
  T copy_[2 * kPacketLanes] = {};
};

/// Combines `filter(value, part)` of the terms from `begin` to `end` into each packet of `tile`.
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
      if constexpr (sizeof(T) == sizeof(float)) {
        prefetch(input, static_cast<ptrdiff_t>(items[i].ahead * sizeof(T)));
      }
      const T* packet = source(input + items[i].input);
      LOWBIT_UNROLL
      for (size_t part = 0; part < kPacketVectors; ++part) {
        const F32 value = combine.enter(as_floats(load_lanes(packet + part * kLanes)));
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
    for (size_t part = 0; part < kPacketVectors; ++part) {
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
  for (Packet& packet : tile) {
    LOWBIT_UNROLL
    for (F32& part : packet.parts) part = combine.identity();
  }
  const auto whole = [](F32 value, size_t /*part*/) LOWBIT_INLINE_LAMBDA { return value; };
  add_terms<T>(task, items, 0, task.whole_terms, source, combine, whole, tile);
  if constexpr (Rows) {
    const auto shortened = [&](F32 value, size_t part) LOWBIT_INLINE_LAMBDA {
      return first_lanes(lanes_in_part(task.short_width, part)) ? value : combine.identity();
    };
    add_terms<T>(task, items, task.whole_terms, task.term_count, source, combine, shortened, tile);
    const F32 results = combine.leave(combine_four(tile, combine));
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

/// Reads from aligned addresses only. That rotates the lanes, which changes no bit of the result:
/// each chain keeps its elements, and `combine_lanes` pairs the same chains.
template <typename T, typename Combiner>
LOWBIT_INLINE float reduce_long_row(const T* input, size_t length, const Combiner& combine) {
  constexpr size_t kVectors = kLongRowPacket / kLanes;
  const auto read = [&](const T* from, size_t count) LOWBIT_INLINE_LAMBDA {
    return combine.enter(as_floats(load_lanes(from, count)));
  };
  F32 chains[kVectors];
  LOWBIT_UNROLL
  for (F32& chain : chains) chain = combine.identity();

  // The elements before the first aligned one go in the last lanes.
  const size_t skipped = reinterpret_cast<uintptr_t>(input) / sizeof(T) % kLanes;
  const I32 sources = (lane_numbers() - static_cast<int32_t>(skipped)) & int32_t{kLanes - 1};
  const F32 head = as<F32>(permute_lanes(as<I32>(read(input, kLanes)), sources));
  chains[kVectors - 1] =
      combine(combine.identity(), first_lanes(skipped) ? combine.identity() : head);

  const T* body = input + kLanes - skipped;
  for_each_piece<kLongRowPacket>(
      length - (kLanes - skipped), [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
        LOWBIT_UNROLL
        for (size_t i = 0; i < kVectors; ++i) {
          if (count < (i + 1) * kLanes) break;
          chains[i] = combine(chains[i], read(body + offset + i * kLanes, kLanes));
        }
      });
  const size_t rest = (length + skipped) % kLanes;
  const size_t last_chain = (length + skipped - kLanes) / kLanes % kVectors;
  const F32 tail = first_lanes(rest) ? read(input + length - rest, rest) : combine.identity();
  LOWBIT_UNROLL
  for (size_t i = 0; i < kVectors; ++i) {
    if (i == last_chain) chains[i] = combine(chains[i], tail);
  }
  return combine.leave(splat(combine_lanes(chains, combine)))[0];
}

template <typename T, typename Combiner>
void reduce_long_rows(const LongRowTask& task) {
  for (const ReductionItem* item = task.items; item < task.items + task.item_count; ++item) {
    task.output[item->output] =
        reduce_long_row(static_cast<const T*>(task.input) + item->input, task.length, Combiner{});
  }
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
constexpr ByStorageType<void(const ReductionTask&)> kReducers = {
    reduce<Rows, float, Combiner>, reduce<Rows, Half, Combiner>, reduce<Rows, uint8_t, Combiner>,
    reduce<Rows, int8_t, Combiner>};

template <typename Combiner>
constexpr CombinerKernels kKernels = {
    .columns = kReducers<false, Combiner>,
    .rows = kReducers<true, Combiner>,
    .long_rows = {reduce_long_rows<float, Combiner>, reduce_long_rows<Half, Combiner>,
                  reduce_long_rows<uint8_t, Combiner>, reduce_long_rows<int8_t, Combiner>},
    .merge = {merge<float, Combiner>, merge<Half, Combiner>, merge<uint8_t, Combiner>,
              merge<uint8_t, Combiner>}};

}  // namespace

LOWBIT_DEFINE_KERNELS(ReductionKernels, reduction) = {.sum = kKernels<Sum>,
                                                      .minimum = kKernels<Extreme<false>>,
                                                      .maximum = kKernels<Extreme<true>>,
                                                      .find_extremes = find_extremes,
                                                      .find_contenders = find_contenders};

}  // namespace lowbit::kernels
