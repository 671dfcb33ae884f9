#include "kernels/cached_attention/cached_attention.h"

#include "kernels/block_scale.h"
#include "kernels/body.h"
#include "kernels/combiners.h"
#include "simd/math.h"

namespace lowbit::kernels {
namespace {

constexpr float kLowest = -__builtin_inff();
constexpr size_t kTileRows = 6;
// Keys are stored as [strip][element][position in the strip].
constexpr size_t kStrip = 4 * kLanes;

template <typename T>
constexpr bool kHasScales = sizeof(T) == 1;

LOWBIT_INLINE F32 load_stored(const Half* from) { return load_f16(from); }
LOWBIT_INLINE F32 load_stored(const int8_t* from) { return to_float(load_lanes(from)); }

// Writes `count` elements `stride` apart, and returns their scale.
template <typename T>
LOWBIT_INLINE float store_elements(const float* from, size_t count, T* to, size_t stride) {
  BlockScale block{};
  if constexpr (kHasScales<T>) block = block_scale(from, count);
  for_each_piece<kLanes>(count, [&](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    const F32 values = load_lanes(from + at, lanes);
    U8 bytes;
    if constexpr (kHasScales<T>) {
      const I32 levels = round_to_int(values * block.factor);
      bytes = narrow_levels(levels, levels, levels, levels);
    } else {
      bytes = as<U8>(to_halves(clamp(values, splat(-65504.0F), splat(65504.0F))));
    }
    if (stride == 1) return store_bytes(to + at, bytes, lanes * sizeof(T));
    T elements[kBytes / sizeof(T)];
    store(elements, bytes);
    for (size_t i = 0; i < lanes; ++i) to[(at + i) * stride] = elements[i];
  });
  return block.scale;
}

template <typename T>
void append(const PageLayout& layout, const float* key, const float* value, size_t position,
            std::byte* page) {
  const size_t size = layout.head_size;
  T* keys = reinterpret_cast<T*>(page) + position / kStrip * kStrip * size + position % kStrip;
  T* values = reinterpret_cast<T*>(page + layout.values_offset) + position * layout.padded_size;
  const float key_scale = store_elements(key, size, keys, kStrip);
  const float value_scale = store_elements(value, size, values, 1);
  if constexpr (kHasScales<T>) {
    auto* scales = reinterpret_cast<float*>(page + layout.scales_offset);
    scales[position] = key_scale;
    scales[kPageTokens + position] = value_scale;
  }
}

// Rows of floats times a stored matrix. Strides count elements.
template <typename T>
struct TileProduct {
  const float* left;
  size_t left_stride;
  const T* right;
  size_t right_stride;
  size_t depth;
  float* output;
  size_t output_stride;
  const std::byte* upcoming;  // Fetched at the pace at which `right` is read.
};

// Moves on to the next columns.
template <typename T, size_t Rows, size_t Vectors>
[[gnu::noinline]] void multiply_tile(TileProduct<T>& product) {
  constexpr size_t kStepBytes = Vectors * kLanes * sizeof(T);
  const auto [left, left_stride, first, right_stride, depth, output, output_stride, upcoming] =
      product;
  F32 sums[Rows][Vectors] = {};
  const T* right = first;
  for (size_t k = 0; k < depth; ++k, right += right_stride) {
    LOWBIT_UNROLL
    for (size_t at = 0; at < kStepBytes; at += 64) {
      __builtin_prefetch(upcoming + k * kStepBytes + at, 0, 2);
    }
    // The side with fewer registers is the one that is kept in them.
    LOWBIT_UNROLL
    for (size_t i = 0; i < Rows * Vectors; ++i) {
      const size_t r = Rows < Vectors ? i % Rows : i / Vectors;
      const size_t v = Rows < Vectors ? i / Rows : i % Vectors;
      sums[r][v] =
          fma(splat(left[r * left_stride + k]), load_stored(right + v * kLanes), sums[r][v]);
    }
  }
  LOWBIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    LOWBIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) store(output + r * output_stride + v * kLanes, sums[r][v]);
  }
  product.right += Vectors * kLanes;
  product.output += Vectors * kLanes;
  product.upcoming += depth * kStepBytes;
}

template <typename T, size_t Rows = kTileRows>
LOWBIT_INLINE void multiply(TileProduct<T>& product, size_t rows, size_t columns) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply<T, Rows - 1>(product, rows, columns);
  }
  constexpr size_t kVectors = kRegisters >= 32 || Rows <= 3 ? 4 : 2;
  for (; columns >= kVectors * kLanes; columns -= kVectors * kLanes) {
    multiply_tile<T, Rows, kVectors>(product);
  }
  for (; columns > 0; columns -= kLanes) multiply_tile<T, Rows, 1>(product);
}

template <typename T>
[[gnu::noinline]] void multiply_any(TileProduct<T>& product, size_t rows, size_t columns) {
  multiply(product, rows, columns);
}

// The largest weight is 1, so tiny ones cannot matter. They become 0, because multiplying with
// subnormal numbers is slow.
LOWBIT_INLINE F32 weight(F32 distance) { return distance < -64.0F ? F32{} : near_exp(distance); }

LOWBIT_INLINE SoftmaxTail& tail_of(const PageLayout& layout, float* result) {
  return *reinterpret_cast<SoftmaxTail*>(result + layout.padded_size);
}

// Finishes the scores of `span`, which is whole packets, and returns the highest. That may overlook
// a NaN, which still reaches the total.
template <typename T>
LOWBIT_INLINE float finish_scores(float* scores, Visible span, Visible visible, const float* scales,
                                  float softcap) {
  const bool hides = visible.begin != span.begin || visible.end != span.end;
  F32 peaks = splat(kLowest);
  for (uint32_t at = span.begin; at < span.end; at += kLanes) {
    F32 score = load<F32>(scores + at);
    if constexpr (kHasScales<T>) score *= load<F32>(scales + at);
    if (softcap > 0) score = tanh(score / softcap) * softcap;
    if (hides) {
      const U32 distance = as<U32>(lane_numbers()) + (at - visible.begin);
      score = distance < visible.end - visible.begin ? score : splat(kLowest);
    }
    store(scores + at, score);
    peaks = max(score, peaks);
  }
  return combine_within<kLanes / 2>(peaks, [](F32 a, F32 b) { return max(a, b); })[0];
}

// Turns the scores into weights, and returns their total.
template <typename T>
LOWBIT_INLINE float weigh(float* scores, Visible span, float peak, const float* scales) {
  const F32 origin = splat(peak == kLowest ? 0 : peak);
  Packet totals{};
  for (size_t first = span.begin; first < span.end; first += kPacketLanes) {
    LOWBIT_UNROLL
    for (size_t part = 0; part < kPacketVectors; ++part) {
      const size_t at = first + part * kLanes;
      F32 weights = weight(load<F32>(scores + at) - origin);
      totals.parts[part] += weights;
      if constexpr (kHasScales<T>) weights *= load<F32>(scales + at);
      store(scores + at, weights);
    }
  }
  return combine_lanes(totals.parts, Sum{});
}

template <typename T>
void attend_tile(const PageLayout& layout, const PageJob& job, size_t first, size_t rows) {
  const size_t size = layout.head_size;
  const size_t result_stride = layout.padded_size + kValueGrain;
  const Visible* visible = job.visible + first;
  const Visible seen = {visible[0].begin, visible[rows - 1].end};
  constexpr auto kPacketMask = uint32_t{kPacketLanes - 1};
  const Visible span = {seen.begin & ~kPacketMask, (seen.end + kPacketMask) & ~kPacketMask};
  const std::byte* values = job.page + layout.values_offset;
  const auto* scales = reinterpret_cast<const float*>(job.page + layout.scales_offset);
  float* results = job.results + first * result_stride;
  alignas(64) float scores[kTileRows][kPageTokens];

  for (size_t at = span.begin / kStrip * kStrip; at < span.end; at += kStrip) {
    TileProduct<T> product = {.left = job.queries + first * size,
                              .left_stride = size,
                              .right = reinterpret_cast<const T*>(job.page) + at * size,
                              .right_stride = kStrip,
                              .depth = size,
                              .output = scores[0] + at,
                              .output_stride = kPageTokens,
                              .upcoming = values + at * layout.padded_size * sizeof(T)};
    multiply_any(product, rows, kStrip);
  }
  // All rows' maxima are found first, so that no row's exponentials wait for its maximum.
  for (size_t r = 0; r < rows; ++r) {
    tail_of(layout, results + r * result_stride).peak =
        finish_scores<T>(scores[r], span, visible[r], scales, job.softcap);
  }
  for (size_t r = 0; r < rows; ++r) {
    SoftmaxTail& tail = tail_of(layout, results + r * result_stride);
    tail.total = weigh<T>(scores[r], span, tail.peak, scales + kPageTokens);
  }
  TileProduct<T> product = {
      .left = scores[0] + seen.begin,
      .left_stride = kPageTokens,
      .right = reinterpret_cast<const T*>(values) + seen.begin * layout.padded_size,
      .right_stride = layout.padded_size,
      .depth = seen.end - seen.begin,
      .output = results,
      .output_stride = result_stride,
      .upcoming = job.upcoming};
  multiply_any(product, rows, layout.padded_size);
}

template <typename T>
void attend(const PageLayout& layout, const PageJob& job) {
  const size_t tiles = (job.rows + kTileRows - 1) / kTileRows;
  for (size_t tile = 0; tile < tiles; ++tile) {
    const size_t first = tile * job.rows / tiles;
    attend_tile<T>(layout, job, first, (tile + 1) * job.rows / tiles - first);
  }
}

void merge(const PageLayout& layout, const float* later, size_t rows, float* results) {
  const size_t size = layout.padded_size;
  for (; rows > 0; --rows, later += size + kValueGrain, results += size + kValueGrain) {
    const auto& added = *reinterpret_cast<const SoftmaxTail*>(later + size);
    SoftmaxTail& tail = tail_of(layout, results);
    if (added.total == 0) continue;
    if (tail.total == 0) {
      __builtin_memcpy(results, later, (size + kValueGrain) * sizeof(float));
      continue;
    }
    const bool rises = added.peak > tail.peak;
    const F32 lesser = weight(splat(rises ? tail.peak - added.peak : added.peak - tail.peak));
    const float* greater = rises ? later : results;
    const float* smaller = rises ? results : later;
    const float total = fma(splat(rises ? tail.total : added.total), lesser,
                            splat(rises ? added.total : tail.total))[0];
    for (size_t at = 0; at < size; at += kLanes) {
      store(results + at, fma(load<F32>(smaller + at), lesser, load<F32>(greater + at)));
    }
    tail.total = total;
    if (rises) tail.peak = added.peak;
  }
}

void scale(const float* from, size_t count, float factor, float* to) {
  for_each_piece<kLanes>(count, [&](size_t at, size_t lanes) LOWBIT_INLINE_LAMBDA {
    store_lanes(to + at, load_lanes(from + at, lanes) * factor, lanes);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(CachedAttentionKernels, cached_attention) = {
    .f16 = {append<Half>, attend<Half>},
    .s8 = {append<int8_t>, attend<int8_t>},
    .merge = merge,
    .scale = scale,
};

}  // namespace lowbit::kernels
