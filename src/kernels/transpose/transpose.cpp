// Shuffles that stay within 16-byte blocks are cheap everywhere, so the loads and stores do all the
// moving between blocks. A last tile that would cross an edge moves back and overlaps its
// neighbour.
#include "kernels/transpose/transpose.h"

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

constexpr ptrdiff_t kBlock = 16;
constexpr ptrdiff_t kAhead = 512;
constexpr auto kVector = static_cast<ptrdiff_t>(kBytes);

/// Transposes a vector's worth of rows by a block's worth of columns. `Short` is for a matrix with
/// fewer rows than that: its last row stands in for the missing ones, which are not stored.
template <ptrdiff_t Size, bool Short>
LOWBIT_INLINE void transpose_tile(const TransposeArgs& args, ptrdiff_t row, ptrdiff_t column) {
  constexpr ptrdiff_t kSide = kBlock / Size;
  const uint8_t* from = args.from + row * args.from_stride + column * Size;
  U8 tile[kSide];
  LOWBIT_UNROLL
  for (ptrdiff_t i = 0; i < kSide; ++i) {
    tile[i] = load_blocks([&](ptrdiff_t block) LOWBIT_INLINE_LAMBDA {
      const ptrdiff_t source = block * kSide + i;
      return from + (Short ? min(source, args.rows - 1) : source) * args.from_stride;
    });
  }
  // Each round is a perfect shuffle of all the elements; log2(side) of them make a transpose.
  LOWBIT_UNROLL
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
    U8 zipped[kSide];
    LOWBIT_UNROLL
    for (ptrdiff_t i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = zip_in_blocks<Size, false>(tile[i], tile[i + kSide / 2]);
      zipped[2 * i + 1] = zip_in_blocks<Size, true>(tile[i], tile[i + kSide / 2]);
    }
    LOWBIT_UNROLL
    for (ptrdiff_t i = 0; i < kSide; ++i) tile[i] = zipped[i];
  }
  uint8_t* to = args.to + column * args.to_stride + row * Size;
  LOWBIT_UNROLL
  for (ptrdiff_t i = 0; i < kSide; ++i) {
    store_bytes(to + i * args.to_stride, tile[i],
                Short ? static_cast<size_t>(args.rows * Size) % kBytes : kBytes);
  }
}

template <ptrdiff_t Size, bool Short>
void transpose_tiles(const TransposeArgs args) {
  constexpr ptrdiff_t kColumns = kBlock / Size;
  constexpr ptrdiff_t kRows = kVector / Size;
  // Works on one cache line of each source row at a time, so that no line is fetched twice.
  constexpr ptrdiff_t kLineColumns = 64 / Size;
  for (ptrdiff_t first = 0; first < args.columns; first += kLineColumns) {
    const ptrdiff_t end = min(first + kLineColumns, args.columns);
    for (ptrdiff_t row = 0; row < args.rows; row += kRows) {
      for (ptrdiff_t column = first; column < end; column += kColumns) {
        transpose_tile<Size, Short>(args, Short ? 0 : min(row, args.rows - kRows),
                                    min(column, args.columns - kColumns));
      }
    }
  }
}

/// For `Planes` blocks that are woven together or pulled apart: which bytes of block `from` go
/// where in block `to`.
template <ptrdiff_t Size, ptrdiff_t Planes, bool Weave>
struct PlaneShuffles {
  uint8_t indices[Planes][Planes][kBytes] = {};

  constexpr PlaneShuffles() {
    for (ptrdiff_t to = 0; to < Planes; ++to) {
      for (ptrdiff_t i = 0; i < kVector; ++i) {
        const ptrdiff_t element = (to * kBlock + i % kBlock) / Size;
        const ptrdiff_t source = Weave ? element % Planes * kBlock + element / Planes * Size
                                       : (i % kBlock / Size * Planes + to) * Size;
        for (ptrdiff_t from = 0; from < Planes; ++from) {
          indices[to][from][i] =
              static_cast<uint8_t>(source / kBlock == from ? source % kBlock + i % Size : 0x80);
        }
      }
    }
  }
};

/// Weaves a few planes into pixels without gaps, or pulls such pixels apart: an image's channels.
template <ptrdiff_t Size, ptrdiff_t Planes, bool Weave>
void transpose_planes(const TransposeArgs args) {
  static constexpr PlaneShuffles<Size, Planes, Weave> kShuffles;
  const ptrdiff_t plane_bytes = (Weave ? args.columns : args.rows) * Size;
  for (ptrdiff_t next = 0; next < plane_bytes; next += kVector) {
    const ptrdiff_t offset = min(next, plane_bytes - kVector);
    const auto pixels = [offset](auto* first, ptrdiff_t part) LOWBIT_INLINE_LAMBDA {
      return [=](ptrdiff_t block) LOWBIT_INLINE_LAMBDA {
        return first + (offset + block * kBlock) * Planes + part * kBlock;
      };
    };
    U8 in[Planes];
    LOWBIT_UNROLL
    for (ptrdiff_t i = 0; i < Planes; ++i) {
      in[i] = Weave ? load<U8>(args.from + i * args.from_stride + offset)
                    : load_blocks(pixels(args.from, i));
    }
    LOWBIT_UNROLL
    for (ptrdiff_t to = 0; to < Planes; ++to) {
      U8 out{};
      LOWBIT_UNROLL
      for (ptrdiff_t from = 0; from < Planes; ++from) {
        out |= shuffle_in_blocks(in[from], load<U8>(kShuffles.indices[to][from]));
      }
      if (Weave) {
        // Narrow stores fill the store buffer, so a miss would stall them.
        __builtin_prefetch(args.to + offset * Planes + to * kVector + kAhead);
        store_blocks(pixels(args.to, to), out);
      } else {
        store(args.to + to * args.to_stride + offset, out);
      }
    }
  }
}

template <ptrdiff_t Size, ptrdiff_t Planes>
LOWBIT_INLINE bool try_planes(const TransposeArgs& args) {
  if (args.rows == Planes && args.to_stride == Planes * Size && args.columns * Size >= kVector) {
    transpose_planes<Size, Planes, true>(args);
    return true;
  }
  if (args.columns == Planes && args.from_stride == Planes * Size && args.rows * Size >= kVector) {
    transpose_planes<Size, Planes, false>(args);
    return true;
  }
  return false;
}

template <ptrdiff_t Size>
void transpose_sized(const TransposeArgs args) {
  if constexpr (Size < 8) {
    if (try_planes<Size, 2>(args) || try_planes<Size, 3>(args)) return;
  }
  if constexpr (Size < 4) {
    if (try_planes<Size, 4>(args)) return;
  }
  if (args.columns * Size >= kBlock) {
    return args.rows * Size >= kVector ? transpose_tiles<Size, false>(args)
                                       : transpose_tiles<Size, true>(args);
  }
  for (ptrdiff_t column = 0; column < args.columns; ++column) {
    for (ptrdiff_t row = 0; row < args.rows; ++row) {
      __builtin_memcpy(args.to + column * args.to_stride + row * Size,
                       args.from + row * args.from_stride + column * Size, Size);
    }
  }
}

void transpose_any(TransposeArgs args, size_t element_size) {
  switch (element_size) {
    case 1:
      return transpose_sized<1>(args);
    case 2:
      return transpose_sized<2>(args);
    case 4:
      return transpose_sized<4>(args);
    default:
      return transpose_sized<8>(args);
  }
}

}  // namespace

LOWBIT_DEFINE_KERNELS(TransposeKernels, transpose) = {.transpose = transpose_any};

}  // namespace lowbit::kernels
