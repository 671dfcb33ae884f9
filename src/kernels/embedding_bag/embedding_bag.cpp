// A pass takes up to eight vectors of columns through all rows of a bag, with their totals in
// registers. The rows lie anywhere in a table that no cache holds, so each step also asks for the
// same columns of a later row, which may be in the next bag.
#include "kernels/embedding_bag/embedding_bag.h"

#include "kernels/body.h"
#include "kernels/combiners.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kLineBytes = 64;
constexpr size_t kMostVectors = 8;
constexpr size_t kRowsAhead = 32;

// A "row" is made from a block's parameters, and reads `lanes` values from some of its bytes.

template <typename Stored>
struct FloatRow {
  static constexpr size_t kBits = 8 * sizeof(Stored);
  static constexpr size_t kParamBytes = 0;

  LOWBIT_INLINE explicit FloatRow(const std::byte* /*params*/) {}
  LOWBIT_INLINE F32 operator()(const std::byte* at, size_t lanes) const {
    return load_lanes(reinterpret_cast<const Stored*>(at), lanes);
  }
  static LOWBIT_INLINE F32 in_column_order(F32 totals) { return totals; }
};

template <size_t Bits, bool IsFused>
class LevelRow {
 public:
  static constexpr size_t kBits = Bits;
  static constexpr size_t kParamBytes = IsFused && Bits < 8 ? 4 : 8;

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

  static LOWBIT_INLINE F32 in_column_order(F32 totals) {
    if constexpr (!kTakesTwoWords) return totals;
    const I32 column = lane_numbers();
    return as<F32>(permute_lanes(as<I32>(totals), (column & 7) << 1 | column >> 3));
  }

 private:
  // The lanes then alternate between the two words.
  static constexpr bool kTakesTwoWords = Bits < 8 && kLanes * Bits > 32;

  static LOWBIT_INLINE F32 param(const std::byte* at) {
    if constexpr (kParamBytes == 4) return from_halves(as<U16>(splat(load<int16_t>(at))));
    return splat(load<float>(at));
  }

  static LOWBIT_INLINE I32 levels(const std::byte* at, size_t lanes) {
    constexpr int32_t kMask = (1 << Bits) - 1;
    if constexpr (Bits == 8) {
      return load_lanes(reinterpret_cast<const uint8_t*>(at), lanes);
    } else if constexpr (kTakesTwoWords) {
      using U64 = uint64_t __attribute__((vector_size(kBytes)));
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

struct Pass {
  Bag bag;
  size_t start;   // The place of its first column in a row, in bytes.
  size_t params;  // Likewise.
  size_t lanes;   // For a pass of one vector.
  float* totals;
};

LOWBIT_INLINE int64_t index_at(const void* indices, bool are_wide, size_t i) {
  return are_wide ? static_cast<const int64_t*>(indices)[i]
                  : static_cast<const int32_t*>(indices)[i];
}

// For an index that is not plainly a row. Returns false if it is out of range, and leaves `row`
// null if it is padding.
[[gnu::noinline, gnu::cold]] bool find_row(const BagJob& job, int64_t index,
                                           const std::byte*& row) {
  row = nullptr;
  if (job.zero_row != nullptr) {
    if (index == kZeroRowIndex) row = job.zero_row;
    return index == kZeroRowIndex || index == kPaddingIndex;
  }
  if (!job.wraps || index >= 0 || index < -job.rows) return false;
  if (index + job.rows != job.padding) row = job.table + (index + job.rows) * job.row_stride;
  return true;
}

// Returns how many rows it took, or -1 for an index that is out of range.
template <typename Row, size_t Vectors, bool IsMax = false>
int64_t run_pass(const BagJob& job, const Pass& pass) {
  constexpr size_t kVectorBytes = kLanes * Row::kBits / 8;
  constexpr size_t kPassBytes = Vectors * kVectorBytes;
  using Max = Extreme<true>;
  const size_t lanes = Vectors == 1 ? pass.lanes : kLanes;
  const size_t last = job.index_count - 1;
  F32 totals[Vectors];
  LOWBIT_UNROLL
  for (F32& total : totals) total = IsMax ? Max::identity() : F32{};
  auto taken = static_cast<int64_t>(pass.bag.end - pass.bag.begin);
  for (size_t i = pass.bag.begin; i < pass.bag.end; ++i) {
    // A later index may be any number, which must not overflow.
    const size_t later = static_cast<size_t>(index_at(job.indices, job.has_wide_indices,
                                                      min(i + kRowsAhead, last))) *
                             static_cast<size_t>(job.row_stride) +
                         reinterpret_cast<uintptr_t>(job.table) + pass.start;
    constexpr size_t kReach = kPassBytes + Row::kParamBytes - 1;
    LOWBIT_UNROLL
    for (size_t at = 0; at < kReach + kLineBytes; at += kLineBytes) {
      prefetch(nullptr, static_cast<ptrdiff_t>(later + min(at, kReach)));
    }

    const int64_t index = index_at(job.indices, job.has_wide_indices, i);
    const std::byte* row = nullptr;
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(job.rows)) [[unlikely]] {
      if (!find_row(job, index, row)) return -1;
    } else if (index != job.padding) {
      row = job.table + index * job.row_stride;
    }
    if (row == nullptr) {
      --taken;
      continue;
    }
    const Row read(row + pass.params);
    const F32 weight = splat(job.weights != nullptr ? job.weights[i] : 1.0F);
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      const F32 values = read(row + pass.start + v * kVectorBytes, lanes);
      totals[v] = IsMax ? Max()(totals[v], Max::enter(values)) : fma(weight, values, totals[v]);
    }
  }
  LOWBIT_UNROLL
  for (size_t v = 0; v < Vectors; ++v) {
    store(pass.totals + v * kLanes,
          Row::in_column_order(IsMax ? Max::leave(totals[v]) : totals[v]));
  }
  return taken;
}

struct Passes {
  using Run = int64_t (*)(const BagJob&, const Pass&);

  size_t bits;
  Run sums[4];  // Of 1, 2, 4 and 8 vectors.
  Run max;      // Of one.
};

template <typename Row>
constexpr Passes kPassesOf = {
    Row::kBits,
    {run_pass<Row, 1>, run_pass<Row, 2>, run_pass<Row, 4>, run_pass<Row, kMostVectors>},
    run_pass<Row, 1, true>};

// In the order of `RowFormat`.
constexpr Passes kPasses[] = {
    kPassesOf<FloatRow<float>>,    kPassesOf<FloatRow<Half>>,    kPassesOf<LevelRow<8, true>>,
    kPassesOf<LevelRow<4, true>>,  kPassesOf<LevelRow<2, true>>, kPassesOf<LevelRow<8, false>>,
    kPassesOf<LevelRow<4, false>>,
};

LOWBIT_INLINE void write_results(const BagJob& job, const Pass& pass, int64_t taken, size_t column,
                                 size_t count, std::byte* output) {
  const F32 divisor = splat(static_cast<float>(taken + pass.bag.uncounted));
  for_each_piece<kLanes>(count, [&](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    F32 results = taken > 0 ? load<F32>(pass.totals + at) : splat(job.if_empty);
    if (job.mode == BagMode::mean && taken > 0) results /= divisor;
    if (job.writes_halves) {
      store_lanes(reinterpret_cast<Half*>(output) + column + at, results, lanes);
    } else {
      store_lanes(reinterpret_cast<float*>(output) + column + at, results, lanes);
    }
  });
}

bool reduce(const BagJob& job, const Bag* bags, size_t count, std::byte* output) {
  const RowLayout& layout = job.layout;
  const Passes& passes = kPasses[static_cast<size_t>(layout.format)];
  const bool is_max = job.mode == BagMode::max;
  alignas(kLineBytes) float totals[kMostVectors * kLanes];
  for (size_t bag = 0; bag < count; ++bag) {
    for (size_t first = 0, block = 0; first < layout.columns;
         first += layout.block_columns, block += layout.block_bytes) {
      const size_t columns = min(layout.block_columns, layout.columns - first);
      for (size_t done = 0; done < columns;) {
        size_t width = is_max ? 0 : 3;
        while (width > 0 && kLanes << width > columns - done) --width;
        const size_t now = min(kLanes << width, columns - done);
        const Pass pass = {bags[bag], block + done * passes.bits / 8, block + layout.level_bytes,
                           now, totals};
        const int64_t taken = (is_max ? passes.max : passes.sums[width])(job, pass);
        if (taken < 0) return false;
        write_results(job, pass, taken, first + done, now,
                      output + static_cast<ptrdiff_t>(bag) * job.output_stride);
        done += now;
      }
    }
  }
  return true;
}

}  // namespace

LOWBIT_DEFINE_KERNELS(EmbeddingBagKernels, embedding_bag) = {.reduce = reduce};

}  // namespace lowbit::kernels
