// Walking `ParamRuns` a vector at a time. For kernel bodies only.
#pragma once

#include "kernels/body.h"
#include "kernels/quantize/quantize.h"

namespace lowbit::kernels {
namespace {

struct LaneParams {
  F32 scale;
  I32 zero_point;
};

/// The elements that one call of a piece function converts: four vectors, or one of bytes.
constexpr size_t kPiece = 4 * kLanes;

// A cursor stands at the start of a piece. `at(i)` gives the parameters of the vector that starts
// `i` elements into it, `advance` moves to the next piece, and `after(n)` is `n` elements on.

struct ConstantCursor {
  static constexpr bool kConstant = true;
  LaneParams params;
  /// Of the scale; NaN where `quick_quotient` could meet an underflow.
  F32 reciprocal;

  LOWBIT_INLINE ConstantCursor(float scale, int32_t zero_point)
      : params{splat(scale), splat(zero_point)},
        reciprocal(splat(scale > 0x1p-60F && scale < 0x1p60F ? 1 / scale : __builtin_nanf(""))) {}

  LOWBIT_INLINE LaneParams at(size_t) const { return params; }
  LOWBIT_INLINE void advance() const {}
  LOWBIT_INLINE ConstantCursor after(size_t) const { return *this; }
};

struct ElementCursor {
  static constexpr bool kConstant = false;
  const float* scales;
  const int32_t* zero_points;

  LOWBIT_INLINE LaneParams at(size_t i) const {
    return {load<F32>(scales + i), load<I32>(zero_points + i)};
  }
  LOWBIT_INLINE void advance() { *this = after(kPiece); }
  LOWBIT_INLINE ElementCursor after(size_t n) const { return {scales + n, zero_points + n}; }
};

static_assert((kCoveringRun - 1 + kPiece - 1) / kCoveringRun < kLanes);

/// Spreads a few neighbouring entries over the lanes that their runs cover.
template <bool Covering>
struct ShortRunCursor {
  static constexpr bool kConstant = false;
  ElementCursor entries;
  const int32_t* quotients;
  size_t run;
  size_t phase = 0;  ///< The elements of the current run that lie before the piece.
  size_t entries_per_piece = kPiece / run;
  size_t phase_per_piece = kPiece % run;

  LOWBIT_INLINE LaneParams at(size_t i) const {
    const int32_t first = Covering ? 0 : quotients[phase + i];
    const LaneParams near = entries.at(static_cast<size_t>(first));
    const I32 indices = load<I32>(quotients + phase + i) - first;
    return {as<F32>(permute_lanes(as<I32>(near.scale), indices)),
            permute_lanes(near.zero_point, indices)};
  }
  LOWBIT_INLINE void advance() {
    phase += phase_per_piece;
    const size_t carry = phase >= run ? 1 : 0;
    phase -= run & (0 - carry);
    entries = entries.after(entries_per_piece + carry);
  }
  LOWBIT_INLINE ShortRunCursor after(size_t n) const {
    ShortRunCursor moved = *this;
    moved.entries = entries.after((phase + n) / run);
    moved.phase = (phase + n) % run;
    return moved;
  }
};

/// Large tensors are limited by memory, and gain up to 8% from prefetching.
template <typename T>
LOWBIT_INLINE void prefetch_later_piece(const T* piece) {
  constexpr size_t kAhead = 512;
  LOWBIT_UNROLL
  for (size_t i = 0; i < kPiece; i += 64 / sizeof(T)) __builtin_prefetch(piece + kAhead + i);
}

/// Calls `piece(from, to, cursor)` on whole pieces only. The last overlaps the one before it, and
/// less than one piece goes through a buffer, so every element takes the same instructions.
template <typename From, typename To, typename Cursor, typename Piece>
LOWBIT_INLINE void convert_pieces(const From* from, To* to, size_t count, const Cursor& start,
                                  const Piece& piece) {
  From short_from[kPiece];
  To short_to[kPiece];
  const bool is_short = count < kPiece;
  if (is_short) {
    __builtin_memset(short_from, 0, sizeof short_from);
    __builtin_memcpy(short_from, from, count * sizeof(From));
  }
  const From* in = is_short ? short_from : from;
  To* out = is_short ? short_to : to;
  const size_t last = is_short ? 0 : count - kPiece;
  Cursor cursor = start;
  for (size_t offset = 0;; offset = last, cursor = start.after(last)) {
    for (; offset <= last; offset += kPiece, cursor.advance()) {
      prefetch_later_piece(in + offset);
      prefetch_later_piece(out + offset);
      piece(in + offset, out + offset, cursor);
    }
    if (offset == last + kPiece) break;
  }
  if (is_short) __builtin_memcpy(to, short_to, count * sizeof(To));
}

/// Converts `count` elements with the cursor that suits the length of the runs.
template <typename From, typename To, typename Piece>
LOWBIT_INLINE void convert_runs(const From* from, To* to, size_t count, const ParamRuns& params,
                                const Piece& piece) {
  const ElementCursor entries = {params.scales, params.zero_points};
  if (params.run == 1) {
    convert_pieces(from, to, count, entries.after(params.skipped), piece);
  } else if (params.run < kCoveringRun) {
    const ShortRunCursor<false> cursor = {entries, params.quotients, params.run};
    convert_pieces(from, to, count, cursor.after(params.skipped), piece);
  } else if (params.run < kLongRun) {
    const ShortRunCursor<true> cursor = {entries, params.quotients, params.run};
    convert_pieces(from, to, count, cursor.after(params.skipped), piece);
  } else {
    size_t entry = params.skipped / params.run;
    size_t length = params.run - params.skipped % params.run;
    for (size_t done = 0; done < count; done += length, length = params.run, ++entry) {
      const ConstantCursor cursor(params.scales[entry], params.zero_points[entry]);
      convert_pieces(from + done, to + done, min(length, count - done), cursor, piece);
    }
  }
}

}  // namespace
}  // namespace lowbit::kernels
