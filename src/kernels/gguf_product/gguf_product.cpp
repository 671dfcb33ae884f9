// A lone row multiplies the weights as it unpacks them. More rows share the unpacking: a slab of
// the panel becomes plain bytes in the first-level cache, which one loop reads for many formats.
#include "kernels/gguf_product/gguf_product.h"

#include "kernels/body.h"
#include "kernels/gguf_product/formats.h"
#include "kernels/gguf_product/sums.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

// How far beyond the records in hand memory is asked for.
constexpr size_t kLookahead = 1024;

// Four words of `kLanes` rows, each as a vector across the rows.
LOWBIT_INLINE void transpose_words(const std::byte* const* rows, size_t offset, U8 (&words)[4]) {
  U8 fours[4];
  LOWBIT_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    fours[i] = load_blocks([&](size_t block) { return rows[4 * block + i] + offset; });
  }
  const U8 low[] = {zip_in_blocks<4, false>(fours[0], fours[1]),
                    zip_in_blocks<4, false>(fours[2], fours[3])};
  const U8 high[] = {zip_in_blocks<4, true>(fours[0], fours[1]),
                     zip_in_blocks<4, true>(fours[2], fours[3])};
  words[0] = zip_in_blocks<8, false>(low[0], low[1]);
  words[1] = zip_in_blocks<8, true>(low[0], low[1]);
  words[2] = zip_in_blocks<8, false>(high[0], high[1]);
  words[3] = zip_in_blocks<8, true>(high[0], high[1]);
}

template <typename Format>
void pack(const std::byte* first_row, size_t row_bytes, size_t count, std::byte* record) {
  const std::byte* rows[kPanelColumns];
  for (size_t i = 0; i < kPanelColumns; ++i) rows[i] = first_row + min(i, count - 1) * row_bytes;
  for (size_t block = 0; block < row_bytes; block += Format::kBlockBytes) {
    for (size_t half = 0; half < Format::kHalves; ++half) {
      for (const std::byte* row : rows) {
        store(record, load<uint16_t>(row + block + Format::kHalvesOffset + 2 * half));
        record += 2;
      }
    }
    for (size_t next = 0; next < Format::kWords; next += 4) {
      const size_t first = min(next, Format::kWords - 4);
      for (size_t column = 0; column < kPanelColumns; column += kLanes) {
        U8 words[4];
        transpose_words(rows + column, block + Format::kWordsOffset + 4 * first, words);
        LOWBIT_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          store(record + 4 * ((first + i) * kPanelColumns + column),
                Format::packed(first + i, as<U32>(words[i])));
        }
      }
    }
    record += 4 * Format::kWords * kPanelColumns;
  }
}

template <typename Format>
constexpr size_t kRecordRuns = Format::kElements / Format::Sums::kRun;

// The vectors of a short record are unrolled. A long one unrolls its runs instead.
template <typename Format, typename Body>
LOWBIT_INLINE void for_each_vector(const Body& body) {
  if constexpr (kRecordRuns<Format> == 1) {
    LOWBIT_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) body(v);
  } else {
    _Pragma("GCC unroll 1") for (size_t v = 0; v < kPanelVectors; ++v) body(v);
  }
}

// Adds one vector of a record, whose first run is run `first` of the row's slab. A lone row waits
// for memory, so each run asks for its share of a later record.
template <typename Format, typename Sums = typename Format::Sums>
LOWBIT_INLINE F32 add_record(F32 total, const std::byte* record, size_t v, const RowSlab<Sums>& row,
                             size_t first) {
  constexpr size_t kAhead = Format::kRecordBytes + kLookahead;
  constexpr size_t kRuns = kRecordRuns<Format>;
  constexpr size_t kSteps = Sums::kRun / kStepLevels;
  constexpr size_t kVectorBytes = Format::kRecordBytes / kPanelVectors;
  constexpr size_t kLines = (kVectorBytes + kCacheLine - 1) / kCacheLine;
  const Columns columns = Format::columns(record, v);
  const std::byte* share = record + v * kVectorBytes;
  LOWBIT_UNROLL
  for (size_t run = 0; run < kRuns; ++run) {
    // Or g++ issues all of a record's prefetches at once, which stalls.
    if (kRuns > 1) asm("" : "+r"(share) : "r"(+as<I32>(total)[0]));
    LOWBIT_UNROLL
    for (size_t line = run * kLines / kRuns; line < (run + 1) * kLines / kRuns; ++line) {
      prefetch(share, kAhead + line * kCacheLine);
    }
    I32 sums = start_sum(row, first + run);
    LOWBIT_UNROLL
    for (size_t step = 0; step < kSteps; ++step) {
      const U8 levels = Format::levels(columns, run * kSteps + step);
      sums = add_step(sums, StepWeights<Sums>::of(levels), row, first + run, step);
    }
    total = add_run(total, sums, Format::range(columns, run), row, first + run);
  }
  return total;
}

template <typename Format>
void multiply_row(const GgufJob& shared) {
  using Sums = typename Format::Sums;
  const GgufJob job = shared;  // A copy that stores cannot alias.
  const std::byte* records = job.panel;
  const std::byte* slab = job.rows;
  for (size_t done = 0; done < job.depth; done += kSlabDepth, slab += job.slab_stride) {
    const size_t runs = min(kSlabDepth, job.depth - done) / Sums::kRun;
    for (size_t first = 0; first < runs; first += kRecordRuns<Format>) {
      for (size_t panel = 0; panel < job.panel_count; ++panel) {
        float* totals = job.sums + panel * kPanelColumns;
        F32 results[kPanelVectors];
        for_each_vector<Format>([&](size_t v) LOWBIT_INLINE_LAMBDA {
          // Or g++ loads all of the row before these loops, and spills it.
          if (kRecordRuns < Format >> 1 || v == 0) asm volatile("" : "+r"(slab));
          results[v] = add_record<Format>(
              load<F32>(totals + v * kLanes), records + panel * job.panel_stride, v,
              *reinterpret_cast<const RowSlab<Sums>*>(slab), kRecordRuns<Format> > 1 ? 0 : first);
        });
        LOWBIT_UNROLL
        for (size_t v = 0; v < kPanelVectors; ++v) store(totals + v * kLanes, results[v]);
      }
      records += Format::kRecordBytes;
    }
  }
}

template <typename Sums>
struct UnpackedRun {
  static constexpr size_t kSteps = Sums::kRun / kStepLevels;

  StepWeights<Sums> weights[kSteps][kPanelVectors];
  Range ranges[kPanelVectors];
};

// Room for a slab of `UnpackedRun`s, which their own type would have zeroed.
template <typename Sums>
struct UnpackedSlab {
  alignas(kCacheLine) std::byte bytes[kSlabDepth / Sums::kRun * sizeof(UnpackedRun<Sums>)];

  LOWBIT_INLINE UnpackedRun<Sums>* runs() { return reinterpret_cast<UnpackedRun<Sums>*>(bytes); }
};

template <typename Sums>
using Unpack = void(const std::byte* records, size_t depth, UnpackedRun<Sums>* to);

template <typename Format, typename Sums = typename Format::Sums>
[[gnu::noinline]] void unpack(const std::byte* record, size_t depth, UnpackedRun<Sums>* to) {
  constexpr size_t kSteps = UnpackedRun<Sums>::kSteps;
  for (size_t done = 0; done < depth; done += Format::kElements) {
    for_each_vector<Format>([=](size_t v) LOWBIT_INLINE_LAMBDA {
      const Columns columns = Format::columns(record, v);
      LOWBIT_UNROLL
      for (size_t run = 0; run < kRecordRuns<Format>; ++run) {
        U8 levels[kSteps];
        LOWBIT_UNROLL
        for (size_t i = 0; i < kSteps; ++i) levels[i] = Format::levels(columns, run * kSteps + i);
        const Range range = Format::range(columns, run);
        LOWBIT_UNROLL
        for (size_t i = 0; i < kSteps; ++i)
          to[run].weights[i][v] = StepWeights<Sums>::of(levels[i]);
        to[run].ranges[v].scale = range.scale;
        if (Sums::kHasOffset) to[run].ranges[v].offset = range.offset;
      }
    });
    record += Format::kRecordBytes;
    to += kRecordRuns<Format>;
  }
}

// Later records are fetched evenly through the tiles. Asking for a slab at once would stall.
struct Upcoming {
  const std::byte* next;
  size_t run_bytes;
};

template <typename Sums, size_t Rows>
[[gnu::noinline]] void multiply_tile(const UnpackedRun<Sums>* unpacked, size_t runs,
                                     const RowSlab<Sums>* rows, float* totals, Upcoming upcoming) {
  for (size_t run = 0; run < runs; ++run, ++unpacked, upcoming.next += upcoming.run_bytes) {
    size_t fetched = 0;
    do {
      prefetch(upcoming.next, fetched);
    } while ((fetched += kCacheLine) < upcoming.run_bytes);
    asm volatile("" ::: "memory");  // Or g++ keeps a second copy of the totals on the stack.
    I32 sums[Rows][kPanelVectors];
    LOWBIT_UNROLL
    for (size_t step = 0; step < UnpackedRun<Sums>::kSteps; ++step) {
      LOWBIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        LOWBIT_UNROLL
        for (size_t v = 0; v < kPanelVectors; ++v) {
          if (step == 0) sums[r][v] = start_sum(rows[r], run);
          sums[r][v] = add_step(sums[r][v], unpacked->weights[step][v], rows[r], run, step);
        }
      }
    }
    const Range* ranges = unpacked->ranges;
    LOWBIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      F32 results[kPanelVectors];
      float* row_totals = totals + r * kPanelColumns;
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        results[v] =
            add_run(load<F32>(row_totals + v * kLanes), sums[r][v], ranges[v], rows[r], run);
      }
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) store(row_totals + v * kLanes, results[v]);
    }
  }
}

template <typename Sums>
[[gnu::noinline]] void multiply_rows(const GgufJob& job, Unpack<Sums>* unpack_slab,
                                     size_t slab_bytes) {
  constexpr size_t kTileRows = 4;
  const size_t tiles = (job.row_count + kTileRows - 1) / kTileRows;
  const size_t run_bytes = (slab_bytes - 1) / (tiles * RowSlab<Sums>::kRuns) + 1;
  UnpackedSlab<Sums> slab;
  const std::byte* records = job.panel;
  for (size_t done = 0; done < job.depth; done += kSlabDepth, records += slab_bytes) {
    const size_t depth = min(kSlabDepth, job.depth - done);
    const size_t runs = depth / Sums::kRun;
    unpack_slab(records, depth, slab.runs());
    const auto* rows =
        reinterpret_cast<const RowSlab<Sums>*>(job.rows + done / kSlabDepth * job.slab_stride);
    Upcoming upcoming = {records + slab_bytes + kLookahead, run_bytes};
    for (size_t row = 0; row < job.row_count; row += kTileRows, upcoming.next += runs * run_bytes) {
      const size_t left = job.row_count - row;
      const auto multiply = left >= 4   ? multiply_tile<Sums, 4>
                            : left == 3 ? multiply_tile<Sums, 3>
                            : left == 2 ? multiply_tile<Sums, 2>
                                        : multiply_tile<Sums, 1>;
      multiply(slab.runs(), runs, rows + row, job.sums + row * kPanelColumns, upcoming);
    }
  }
}

template <typename Format>
void multiply(const GgufJob& job) {
  __builtin_memset(job.sums, 0, job.row_count * job.panel_count * kPanelColumns * sizeof(float));
  if (job.row_count == 1) return multiply_row<Format>(job);
  multiply_rows<typename Format::Sums>(job, unpack<Format>,
                                       kSlabDepth / Format::kElements * Format::kRecordBytes);
}

template <typename Sums>
[[gnu::noinline]] void write_floats(const UnpackedRun<Sums>* run, size_t depth, float* to) {
  for (const float* end = to + depth * kPanelColumns; to < end; ++run) {
    for (const auto& step : run->weights) {
      for (size_t v = 0; v < kPanelVectors; ++v) {
        const U32 levels = step[v].levels();
        const Range& range = run->ranges[v];
        LOWBIT_UNROLL
        for (size_t i = 0; i < kStepLevels; ++i) {
          const I32 level = as<I32>(levels >> 8 * i & 0xFF);
          store(to + i * kPanelColumns + v * kLanes,
                Sums::kHasOffset ? to_float(level) * range.scale + range.offset
                                 : to_float(level - Sums::kCentre) * range.scale);
        }
      }
      to += kStepLevels * kPanelColumns;
    }
  }
}

template <typename Format>
void dequantize(const std::byte* records, size_t depth, float* to) {
  UnpackedSlab<typename Format::Sums> slab;
  unpack<Format>(records, depth, slab.runs());
  write_floats(slab.runs(), depth, to);
}

template <typename Format>
constexpr GgufTypeKernels kKernelsOf = {.row_slab_bytes = sizeof(RowSlab<typename Format::Sums>),
                                        .pack = pack<Format>,
                                        .quantize_row = quantize_row<typename Format::Sums>,
                                        .multiply = multiply<Format>,
                                        .dequantize = dequantize<Format>};

}  // namespace

LOWBIT_DEFINE_KERNELS(GgufProductKernels, gguf_product) = {
    .types = {kKernelsOf<Q40>, kKernelsOf<Q41>, kKernelsOf<Q50>, kKernelsOf<Q51>, kKernelsOf<Q80>,
              kKernelsOf<Q2K>, kKernelsOf<Q3K>, kKernelsOf<Q4K>, kKernelsOf<Q5K>, kKernelsOf<Q6K>,
              kKernelsOf<IQ4NL>, kKernelsOf<IQ4XS>}};

}  // namespace lowbit::kernels
