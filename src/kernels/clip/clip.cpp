#include "kernels/clip/clip.h"

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

void clip_floats(const void* input, void* output, size_t total, float low, float high) {
  for_each_piece<kLanes>(total, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    prefetch(static_cast<float*>(output) + offset, kStoreLookahead);
    const F32 value = load_lanes(static_cast<const float*>(input) + offset, count);
    store_lanes(static_cast<float*>(output) + offset, clamp(value, splat(low), splat(high)), count);
  });
}

template <typename Bytes>
void clip_bytes(const void* input, void* output, size_t total, float low, float high) {
  const auto lows = as<Bytes>(splat(static_cast<uint8_t>(static_cast<int>(low))));
  const auto highs = as<Bytes>(splat(static_cast<uint8_t>(static_cast<int>(high))));
  for_each_piece<kBytes>(total, [&](size_t offset, size_t count) LOWBIT_INLINE_LAMBDA {
    const auto value = as<Bytes>(load_bytes(static_cast<const uint8_t*>(input) + offset, count));
    store_bytes(static_cast<uint8_t*>(output) + offset, as<U8>(min(highs, max(lows, value))),
                count);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(ClipKernels, clip) = {.clip = {clip_floats, clip_bytes<U8>, clip_bytes<S8>}};

}  // namespace lowbit::kernels
