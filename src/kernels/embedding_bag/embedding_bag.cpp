// Indices first become addresses, a window of them at a time. A pass then takes up to eight vectors
// of columns through a bag's rows, with their totals in registers. The rows lie anywhere in a table
// that no cache holds, so each step also asks for the same columns of a later row, which may be in
// the next bag.
#include "kernels/embedding_bag/embedding_bag.h"

#include "kernels/body.h"
#include "kernels/combiners.h"
#include "kernels/portable.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

using U64 = uint64_t __attribute__((vector_size(kBytes)));

constexpr size_t kLineBytes = 64;
constexpr size_t kMostVectors = 8;
constexpr size_t kRowsAhead = 64;
constexpr size_t kWindow = 512;
// In place of an address.
constexpr uintptr_t kPadding = 0;
constexpr uintptr_t kOutOfRange = 1;

// A "row" is made from a block's parameters, and reads `lanes` values from some of its bytes.

template <typename Stored>
struct FloatRow {
  static constexpr size_t kBits = 8 * sizeof(Stored);
  static constexpr size_t kParamBytes = 0;
  static constexpr bool kTakesTwoWords = false;

  LOWBIT_INLINE explicit FloatRow(const std::byte* /*params*/) {}
  LOWBIT_INLINE F32 operator()(const std::byte* at, size_t lanes) const {
    return load_lanes(reinterpret_cast<const Stored*>(at), lanes);
  }
};

template <size_t Bits, bool IsFused>
class LevelRow {
 public:
  static constexpr size_t kBits = Bits;
  static constexpr size_t kParamBytes = IsFused && Bits < 8 ? 4 : 8;
  // The lanes then alternate between the two words.
  static constexpr bool kTakesTwoWords = Bits < 8 && kLanes * Bits > 32;

  LOWBIT_INLINE explicit LevelRow(const std::byte* params)
      : scale_(param(params)), second_(param(params + kParamBytes / 2)) {}

  LOWBIT_INLINE F32 operator()(const std::byte* at, size_t lanes) const {
    if constexpr (kLanes >= size_t{1} << Bits) {
      // One vector holds the value of every level.
      return as<F32>(permute_lanes(as<I32>(value_of(lane_numbers())), levels(at, lanes)));
    } else {
      return value_of(levels(at, lanes));
    }
  }

 private:
  static LOWBIT_INLINE F32 param(const std::byte* at) {
    if constexpr (kParamBytes == 4) return from_halves(as<U16>(splat(load<int16_t>(at))));
    return splat(load<float>(at));
  }

  static LOWBIT_INLINE I32 levels(const std::byte* at, size_t lanes) {
    constexpr int32_t kMask = (1 << Bits) - 1;
    if constexpr (Bits == 8) {
      return load_lanes(reinterpret_cast<const uint8_t*>(at), lanes);
    } else if constexpr (kTakesTwoWords) {
      // The parameters follow the levels, so a word that starts among those is in the row.
      const uint64_t words = lanes > 8 ? load<uint64_t>(at) : load<uint32_t>(at);
      return as<I32>(words - U64{}) >> (lane_numbers() >> 1) * int32_t{Bits} & kMask;
    } else {
      return splat(load<int32_t>(at)) >> lane_numbers() * int32_t{Bits} & kMask;
    }
  }

  LOWBIT_INLINE F32 value_of(I32 levels) const {
    return IsFused ? fma(to_float(levels), scale_, second_) : (to_float(levels) - second_) * scale_;
  }

  F32 scale_;
  F32 second_;
};

LOWBIT_INLINE uintptr_t address_of(const BagJob& job, int64_t index) {
  if (job.zero_row != nullptr && index == kZeroRowIndex)
    return reinterpret_cast<uintptr_t>(job.zero_row);
  if (job.zero_row != nullptr && index == kPaddingIndex) return kPadding;
  const int64_t row = job.wraps && index < 0 ? index + job.rows : index;
  if (row < 0 || row >= job.rows) return kOutOfRange;
  return row == job.padding ? kPadding
                            : reinterpret_cast<uintptr_t>(job.table + row * job.row_stride);
}

template <typename Index>
[[gnu::noinline]] void locate(const BagJob& shared_job, size_t first, size_t count, uintptr_t* to) {
  const BagJob job = shared_job;  // A copy that stores cannot alias.
  constexpr size_t kAtOnce = kBytes / sizeof(uint64_t);
  using Narrow = int32_t __attribute__((vector_size(kBytes / 2)));
  const Index* indices = static_cast<const Index*>(job.indices) + first;
  for (size_t at = 0; at < count; at += kAtOnce) {
    if (at + kAtOnce <= count) {
      const U64 rows = sizeof(Index) == 8
                           ? load<U64>(indices + at)
                           : __builtin_convertvector(load<Narrow>(indices + at), U64);
      store(to + at,
            rows * static_cast<uint64_t>(job.row_stride) + reinterpret_cast<uintptr_t>(job.table));
      if (!any(as<I32>((rows >= static_cast<uint64_t>(job.rows)) |
                       (rows == static_cast<uint64_t>(job.padding)))))
        continue;
    }
    for (size_t i = at; i < min(at + kAtOnce, count); ++i) to[i] = address_of(job, indices[i]);
  }
}

// The addresses of some neighbouring indices, and of those that their passes ask for.
class Window {
 public:
  /// Those from `begin` up to `end`, which are at most `kWindow`. None from `limit` on will be
  /// asked for.
  LOWBIT_INLINE const uintptr_t* at(const BagJob& job, size_t begin, size_t end, size_t limit) {
    if (begin < first_ || end > end_) {
      first_ = begin;
      end_ = min(begin + kWindow, max(end, limit));
      const size_t count = min(end_ + kRowsAhead, job.index_count) - begin;
      (job.has_wide_indices ? locate<int64_t> : locate<int32_t>)(job, begin, count, addresses_);
      for (size_t i = count; i < end_ + kRowsAhead - begin; ++i)
        addresses_[i] = addresses_[count - 1];
    }
    return addresses_ + (begin - first_);
  }

 private:
  size_t first_ = 0;
  size_t end_ = 0;
  uintptr_t addresses_[kWindow + kRowsAhead];
};

// For the totals of a row that takes two words.
LOWBIT_INLINE F32 in_column_order(F32 totals) {
  if constexpr (kLanes < 16) return totals;
  const I32 lane = lane_numbers();
  return as<F32>(permute_lanes(as<I32>(totals), (lane & 7) << 1 | lane >> 3));
}

struct Pass {
  size_t start;   // The place of its first column in a row, in bytes.
  size_t params;  // Likewise.
  size_t lanes;   // Its columns.
  bool is_max;    // Only for one vector.
  bool has_failed;
  // If set, the pass is a whole sum of whole vectors, and goes there in place of `totals`.
  float* results;
  size_t skipped;
  F32 totals[kMostVectors];
};

template <typename Row, size_t Vectors>
void run_pass(Pass& pass, const uintptr_t* rows, size_t count, const float* weights) {
  constexpr size_t kVectorBytes = kLanes * Row::kBits / 8;
  constexpr ptrdiff_t kLastByte = Vectors * kVectorBytes + Row::kParamBytes - 1;
  // What is asked for must fit the first-level cache.
  constexpr size_t kAhead = kLastByte > 255 ? kRowsAhead / 2 : kRowsAhead;
  static constexpr float kOne = 1;
  using Max = Extreme<true>;
  const bool is_max = Vectors == 1 && pass.is_max;
  const size_t lanes = Vectors == 1 ? pass.lanes : kLanes;
  const auto start = static_cast<ptrdiff_t>(pass.start);
  const size_t params = pass.params;
  const size_t weight_step = weights != nullptr ? 1 : 0;
  if (weights == nullptr) weights = &kOne;
  float* const results = pass.results;
  F32 totals[Vectors];
  LOWBIT_UNROLL
  for (size_t v = 0; v < Vectors; ++v) totals[v] = results != nullptr ? F32{} : pass.totals[v];
  for (const uintptr_t* end = rows + count; rows < end; ++rows, weights += weight_step) {
    const auto later = static_cast<ptrdiff_t>(rows[kAhead]) + start;
    // Rows mostly start at multiples of eight bytes, so the last eight share a line.
    LOWBIT_UNROLL
    for (ptrdiff_t at = 0; at + 8 <= kLastByte; at += kLineBytes) prefetch(nullptr, later + at);
    prefetch(nullptr, later + kLastByte);
    if (*rows <= kOutOfRange) [[unlikely]] {
      ++pass.skipped;
      pass.has_failed |= *rows == kOutOfRange;
      continue;
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the list holds marks beside addresses.
    const auto* row = reinterpret_cast<const std::byte*>(*rows);
    const Row read(row + params);
    const F32 weight = splat(*weights);
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      const F32 values = read(row + start + v * kVectorBytes, lanes);
      totals[v] = is_max ? Max()(totals[v], Max::enter(values)) : fma(weight, values, totals[v]);
    }
  }
  if (Row::kTakesTwoWords && results != nullptr) {
    LOWBIT_UNROLL
    for (F32& total : totals) total = in_column_order(total);
  }
  auto* to = results != nullptr ? results : reinterpret_cast<float*>(pass.totals);
  LOWBIT_UNROLL
  for (size_t v = 0; v < Vectors; ++v) store(to + v * kLanes, totals[v]);
}

struct Passes {
  using Run = void (*)(Pass&, const uintptr_t*, size_t, const float*);

  size_t bits;
  bool takes_two_words;
  Run widths[4];  // Of 1, 2, 4 and 8 vectors. Only the first is always there.
};

template <typename Row, size_t Vectors, size_t Widths>
constexpr Passes::Run pass_among() {
  if constexpr ((Vectors & Widths) != 0 && !kIsPortable) return run_pass<Row, Vectors>;
  return nullptr;
}

// `Widths` are those that the format's usual rows and blocks need.
template <typename Row, size_t Widths>
constexpr Passes kPassesOf = {
    Row::kBits,
    Row::kTakesTwoWords,
    {run_pass<Row, 1>, pass_among<Row, 2, Widths>(), pass_among<Row, 4, Widths>(),
     pass_among<Row, kMostVectors, Widths>()}};

// In the order of `RowFormat`.
constexpr Passes kPasses[] = {
    kPassesOf<FloatRow<float>, 2 | 4 | 8>,   kPassesOf<FloatRow<Half>, 2 | 4 | 8>,
    kPassesOf<LevelRow<8, true>, 2 | 4 | 8>, kPassesOf<LevelRow<4, true>, 2 | 4 | 8>,
    kPassesOf<LevelRow<2, true>, 4>,         kPassesOf<LevelRow<8, false>, 2 | 4>,
    kPassesOf<LevelRow<4, false>, 2 | 4>,
};

LOWBIT_INLINE void write_results(const BagJob& job, const Passes& passes, const Pass& pass, Bag bag,
                                 std::byte* output) {
  const auto taken = static_cast<int64_t>(bag.end - bag.begin - pass.skipped);
  const bool divides = job.mode == BagMode::mean;
  const bool writes_halves = job.writes_halves;
  for_each_piece<kLanes>(pass.lanes, [&](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    F32 results = pass.totals[at / kLanes];
    if (passes.takes_two_words) results = in_column_order(results);
    if (pass.is_max) results = Extreme<true>::leave(results);
    if (divides) results /= static_cast<float>(taken + bag.uncounted);
    if (taken == 0) results = splat(job.if_empty);
    if (writes_halves) {
      store_lanes(reinterpret_cast<Half*>(output) + at, results, lanes);
    } else {
      store_lanes(reinterpret_cast<float*>(output) + at, results, lanes);
    }
  });
}

// Neighbouring columns that one pass takes.
struct Columns {
  Passes::Run run;
  size_t first;
  size_t count;
  size_t start;
  size_t params;
};

LOWBIT_INLINE Columns columns_from(const BagJob& job, const Passes& passes, size_t first) {
  const RowLayout& layout = job.layout;
  const size_t block = first < layout.block_columns ? 0 : first / layout.block_columns;
  const size_t done = first - block * layout.block_columns;
  const size_t left = min(layout.block_columns - done, layout.columns - first);
  size_t width = job.mode == BagMode::max ? 0 : 3;
  while (width > 0 && (kLanes << width > left || !passes.widths[width])) --width;
  return {passes.widths[width], first, min(kLanes << width, left),
          block * layout.block_bytes + done * passes.bits / 8,
          block * layout.block_bytes + layout.level_bytes};
}

bool reduce(const BagJob& job, const Bag* bags, size_t count, std::byte* output) {
  const Passes& passes = kPasses[static_cast<size_t>(job.layout.format)];
  const bool is_plain = job.mode == BagMode::sum && !job.writes_halves;
  const size_t limit = bags[count - 1].end;
  const Columns leading = columns_from(job, passes, 0);
  Window window;
  Pass pass;
  pass.is_max = job.mode == BagMode::max;
  pass.has_failed = false;
  pass.skipped = 0;
  for (size_t index = 0; index < count; ++index) {
    const Bag& bag = bags[index];
    std::byte* results = output + static_cast<ptrdiff_t>(index) * job.output_stride;
    const auto run = [&](const Columns& columns, size_t begin, size_t end) LOWBIT_INLINE_LAMBDA {
      columns.run(pass, window.at(job, begin, end, limit), end - begin,
                  job.weights != nullptr ? job.weights + begin : nullptr);
    };
    const bool is_direct = is_plain && bag.begin < bag.end && bag.end - bag.begin <= kWindow;
    for (Columns columns = leading;;
         columns = columns_from(job, passes, columns.first + columns.count)) {
      pass.start = columns.start;
      pass.params = columns.params;
      pass.lanes = columns.count;
      if (is_direct && columns.count >= kLanes) {
        pass.results = reinterpret_cast<float*>(results) + columns.first;
        run(columns, bag.begin, bag.end);
      } else {
        pass.results = nullptr;
        pass.skipped = 0;
        LOWBIT_UNROLL
        for (F32& total : pass.totals) total = pass.is_max ? Extreme<true>::identity() : F32{};
        for (size_t i = bag.begin; i < bag.end; i += kWindow)
          run(columns, i, min(i + kWindow, bag.end));
        write_results(job, passes, pass, bag,
                      results + columns.first * (job.writes_halves ? 2 : 4));
      }
      if (columns.first + columns.count == job.layout.columns) break;
    }
  }
  return !pass.has_failed;
}

}  // namespace

LOWBIT_DEFINE_KERNELS(EmbeddingBagKernels, embedding_bag) = {.reduce = reduce};

}  // namespace lowbit::kernels
