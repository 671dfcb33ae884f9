// A lone row multiplies the weights as it unpacks them. More rows share the unpacking: a slab of
// the panel becomes plain bytes in the first-level cache, which one loop reads for many formats.
#include "kernels/gguf_product/gguf_product.h"

#include "kernels/body.h"
#include "kernels/gguf_product/formats.h"
#include "kernels/gguf_product/sums.h"
#include "kernels/output_stage/prefetch.h"

namespace lowbit::kernels {
namespace {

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

// Calls `use(columns, vector, run in the record, run in the slab)`, and returns the next record.
// Memory is what a product of few rows waits for, so each run asks for its share of a later record.
template <typename Format, typename Use>
LOWBIT_INLINE const std::byte* for_each_run(const std::byte* record, size_t depth, const Use& use) {
  constexpr size_t kAhead = 4096;
  constexpr size_t kRuns = Format::kElements / Format::Sums::kRun;
  constexpr size_t kVectorBytes = Format::kRecordBytes / kPanelVectors;
  constexpr size_t kLines = (kVectorBytes + kCacheLine - 1) / kCacheLine;
  for (size_t first = 0; first < depth / Format::Sums::kRun; first += kRuns) {
    const auto use_vector = [&](size_t v) LOWBIT_INLINE_LAMBDA {
      const Columns columns = Format::columns(record, v);
      LOWBIT_UNROLL
      for (size_t run = 0; run < kRuns; ++run) {
        LOWBIT_UNROLL
        for (size_t line = run * kLines / kRuns; line < (run + 1) * kLines / kRuns; ++line) {
          prefetch(record, kAhead + v * kVectorBytes + line * kCacheLine);
        }
        use(columns, v, run, kRuns * Format::Sums::kRun == kSlabDepth ? run : first + run);
      }
    };
    if constexpr (kRuns == 1) {
      LOWBIT_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) use_vector(v);
    } else {
      _Pragma("GCC unroll 1") for (size_t v = 0; v < kPanelVectors; ++v) use_vector(v);
    }
    record += Format::kRecordBytes;
  }
  return record;
}

template <typename Format>
void multiply_row(const GgufJob& job) {
  using Sums = typename Format::Sums;
  constexpr size_t kSteps = Sums::kRun / kStepLevels;
  F32 totals[kPanelVectors] = {};
  const std::byte* record = job.panel;
  for (size_t done = 0; done < job.depth; done += kSlabDepth) {
    const std::byte* slab = job.rows + done / kSlabDepth * job.slab_stride;
    record = for_each_run<Format>(
        record, min(kSlabDepth, job.depth - done),
        [&](const Columns& columns, size_t v, size_t run, size_t place) LOWBIT_INLINE_LAMBDA {
          // Else g++ loads all of the row before the loop over vectors, and spills it.
          if constexpr (Format::kElements == kSlabDepth) asm("" : "+r"(slab) : "r"(v));
          const auto& row = *reinterpret_cast<const RowSlab<Sums>*>(slab);
          I32 sums = start_sum(row, place);
          LOWBIT_UNROLL
          for (size_t step = 0; step < kSteps; ++step) {
            const U8 levels = Format::levels(columns, run * kSteps + step);
            sums = add_step(sums, StepWeights<Sums>::of(levels), row, place, step);
          }
          totals[v] = add_run(totals[v], sums, Format::range(columns, run), row, place);
        });
  }
  LOWBIT_UNROLL
  for (size_t v = 0; v < kPanelVectors; ++v) store(job.sums + v * kLanes, totals[v]);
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
using Unpack = const std::byte*(const std::byte* records, size_t depth, UnpackedRun<Sums>* to);

template <typename Format, typename Sums = typename Format::Sums>
[[gnu::noinline]] const std::byte* unpack(const std::byte* records, size_t depth,
                                          UnpackedRun<Sums>* to) {
  constexpr size_t kSteps = UnpackedRun<Sums>::kSteps;
  return for_each_run<Format>(
      records, depth,
      [to](const Columns& columns, size_t v, size_t run, size_t place) LOWBIT_INLINE_LAMBDA {
        LOWBIT_UNROLL
        for (size_t step = 0; step < kSteps; ++step) {
          to[place].weights[step][v] =
              StepWeights<Sums>::of(Format::levels(columns, run * kSteps + step));
        }
        const Range range = Format::range(columns, run);
        to[place].ranges[v].scale = range.scale;
        if (Sums::kHasOffset) to[place].ranges[v].offset = range.offset;
      });
}

template <typename Sums, size_t Rows>
[[gnu::noinline]] void multiply_tile(const UnpackedRun<Sums>* unpacked, size_t runs,
                                     const RowSlab<Sums>* rows, float* totals) {
  for (size_t run = 0; run < runs; ++run, ++unpacked) {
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
[[gnu::noinline]] void multiply_rows(const GgufJob& job, Unpack<Sums>* unpack_slab) {
  constexpr size_t kTileRows = 4;
  UnpackedSlab<Sums> slab;
  __builtin_memset(job.sums, 0, job.row_count * kPanelColumns * sizeof(float));
  const std::byte* record = job.panel;
  for (size_t done = 0; done < job.depth; done += kSlabDepth) {
    const size_t depth = min(kSlabDepth, job.depth - done);
    record = unpack_slab(record, depth, slab.runs());
    const auto* rows =
        reinterpret_cast<const RowSlab<Sums>*>(job.rows + done / kSlabDepth * job.slab_stride);
    size_t row = 0;
    const auto multiply_tiles = [&]<size_t Rows>() LOWBIT_INLINE_LAMBDA {
      for (; row + Rows <= job.row_count; row += Rows) {
        multiply_tile<Sums, Rows>(slab.runs(), depth / Sums::kRun, rows + row,
                                  job.sums + row * kPanelColumns);
      }
    };
    multiply_tiles.template operator()<kTileRows>();
    multiply_tiles.template operator()<2>();
    multiply_tiles.template operator()<1>();
  }
}

template <typename Format>
void multiply(const GgufJob& job) {
  if (job.row_count == 1) return multiply_row<Format>(job);
  multiply_rows<typename Format::Sums>(job, unpack<Format>);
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
