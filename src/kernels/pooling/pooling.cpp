// One loop serves every pool. A `Pool` class says what its `Element` is, how many of them
// (`kWidth`) one `Vector` holds, and how to `read`, `combine` and `write` them.
#include "kernels/pooling/pooling.h"

#include "kernels/body.h"
#include "kernels/byte_encoder.h"
#include "kernels/combiners.h"
#include "simd/packet.h"

namespace lowbit::kernels {
namespace {

struct FloatMax {
  using Element = float;
  using Vector = F32;
  static constexpr size_t kWidth = kLanes;
  Extreme<true> combine;

  LOWBIT_INLINE static F32 identity() { return Extreme<true>::identity(); }
  LOWBIT_INLINE F32 read(const float* from, size_t count) const {
    return combine.enter(load_lanes(from, count));
  }
  LOWBIT_INLINE void write(float* to, F32 value, size_t count) const {
    store_lanes(to, combine.leave(value), count);
  }
};

template <typename Bytes, uint8_t Least>
struct ByteMax {
  using Element = uint8_t;
  using Vector = Bytes;
  static constexpr size_t kWidth = kBytes;

  LOWBIT_INLINE static Bytes identity() { return as<Bytes>(splat(Least)); }
  LOWBIT_INLINE static Bytes combine(Bytes a, Bytes b) { return max(a, b); }
  LOWBIT_INLINE static Bytes read(const uint8_t* from, size_t count) {
    return as<Bytes>(load_bytes(from, count));
  }
  LOWBIT_INLINE static void write(uint8_t* to, Bytes value, size_t count) {
    store_bytes(to, as<U8>(value), count);
  }
};

template <typename T, typename Lanes>
struct Average {
  using Element = T;
  using Vector = Lanes;
  static constexpr size_t kWidth = kLanes;
  AverageParams params;

  LOWBIT_INLINE static Lanes identity() { return Lanes{}; }
  LOWBIT_INLINE static Lanes combine(Lanes a, Lanes b) { return a + b; }
  LOWBIT_INLINE static Lanes read(const T* from, size_t count) { return load_lanes(from, count); }
  LOWBIT_INLINE void write(T* to, F32 sum, size_t count) const {
    store_lanes(to, sum / static_cast<float>(params.divisor), count);
  }
  LOWBIT_INLINE void write(T* to, I32 sum, size_t count) const {
    const F32 mean = to_float(sum - params.offset) * params.factor;
    store_bytes(to, ByteEncoder(params.output)(mean, mean, mean, mean), count);
  }
};

struct WideAverage {
  using Element = float;
  using Vector = DoubleSums;
  static constexpr size_t kWidth = kLanes;
  AverageParams params;

  LOWBIT_INLINE static DoubleSums identity() { return {}; }
  LOWBIT_INLINE static DoubleSums combine(DoubleSums a, DoubleSums b) {
    return {a.low + b.low, a.high + b.high};
  }
  LOWBIT_INLINE static DoubleSums read(const float* from, size_t count) {
    const F32 value = load_lanes(from, count);
    return {low_doubles(value), high_doubles(value)};
  }
  LOWBIT_INLINE void write(float* to, DoubleSums sums, size_t count) const {
    store_lanes(to, sums.round([&](F64 sum) { return sum / params.divisor; }), count);
  }
};

/// Pools `count` channels of a few neighbouring windows, so that their latencies overlap.
template <size_t Pixels, typename Pool, typename T>
LOWBIT_INLINE void pool_tile(const Pool& pool, const PoolRun& run, const T* input, T* output,
                             size_t count) {
  typename Pool::Vector totals[Pixels];
  LOWBIT_UNROLL
  for (auto& total : totals) total = pool.identity();
  for (size_t z = 0; z < run.depth.count; ++z) {
    for (size_t y = 0; y < run.height.count; ++y) {
      const T* row = input + z * run.depth.stride + y * run.height.stride;
      typename Pool::Vector parts[Pixels];
      LOWBIT_UNROLL
      for (size_t i = 0; i < Pixels; ++i) parts[i] = pool.read(row + i * run.window_stride, count);
      for (size_t x = 1; x < run.width.count; ++x) {
        const T* tap = row + x * run.width.stride;
        LOWBIT_UNROLL
        for (size_t i = 0; i < Pixels; ++i) {
          parts[i] = pool.combine(parts[i], pool.read(tap + i * run.window_stride, count));
        }
      }
      LOWBIT_UNROLL
      for (size_t i = 0; i < Pixels; ++i) totals[i] = pool.combine(totals[i], parts[i]);
    }
  }
  LOWBIT_UNROLL
  for (size_t i = 0; i < Pixels; ++i) pool.write(output + i * run.channels, totals[i], count);
}

template <size_t Pixels, typename Pool>
LOWBIT_INLINE void pool_pixels(const Pool& pool, const PoolRun& run, size_t first) {
  const auto* input = static_cast<const typename Pool::Element*>(run.input);
  auto* output = static_cast<typename Pool::Element*>(run.output);
  for_each_piece<Pool::kWidth>(
      run.channels, [&](size_t channel, size_t count) LOWBIT_INLINE_LAMBDA {
        pool_tile<Pixels>(pool, run, input + first * run.window_stride + channel,
                          output + first * run.channels + channel, count);
      });
}

template <typename Pool>
LOWBIT_INLINE void pool_run(const Pool& pool, PoolRun run) {
  constexpr size_t kTile = 4;
  // `pool_tile` always reads a row's first tap, so a window without columns must have no rows.
  if (run.width.count == 0) run.depth.count = 0;
  size_t pixel = 0;
  for (; pixel + kTile <= run.pixels; pixel += kTile) pool_pixels<kTile>(pool, run, pixel);
  for (; pixel < run.pixels; ++pixel) pool_pixels<1>(pool, run, pixel);
}

template <typename Pool>
void max_pool(const PoolRun& run) {
  pool_run(Pool{}, run);
}

template <typename Pool>
void average_pool(const PoolRun& run, const AverageParams& params) {
  pool_run(Pool{params}, run);
}

}  // namespace

LOWBIT_DEFINE_KERNELS(PoolingKernels, pooling) = {
    .max = {max_pool<FloatMax>, max_pool<ByteMax<U8, 0>>, max_pool<ByteMax<S8, 0x80>>},
    .average = {average_pool<Average<float, F32>>, average_pool<Average<uint8_t, I32>>,
                average_pool<Average<int8_t, I32>>},
    .wide_average = average_pool<WideAverage>};

}  // namespace lowbit::kernels
