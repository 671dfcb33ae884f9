#include "kernels/staging/staging.h"

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

template <uint8_t Flip>
void copy_bytes(const void* from, void* to, size_t elements) {
  for_each_piece<kBytes>(elements, [=](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const U8 bytes = load_bytes(static_cast<const uint8_t*>(from) + at, count);
    store_bytes(static_cast<uint8_t*>(to) + at, bytes ^ Flip, count);
  });
}

template <typename Element>
void copy_floats(const void* from, void* to, size_t elements) {
  for_each_piece<kLanes>(elements, [=](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const F32 values = load_lanes(static_cast<const Element*>(from) + at, count);
    store_lanes(static_cast<float*>(to) + at, values, count);
  });
}

void copy_bf16(const void* from, void* to, size_t elements) {
  for_each_piece<kLanes>(elements, [=](size_t at, size_t count) LOWBIT_INLINE_LAMBDA {
    const U8 halves = load_bytes(static_cast<const uint16_t*>(from) + at, 2 * count);
    store_lanes(static_cast<float*>(to) + at, load_bf16(&halves), count);
  });
}

}  // namespace

LOWBIT_DEFINE_KERNELS(StagingKernels, staging) = {
    .from_u8 = copy_bytes<0>,
    .from_s8 = copy_bytes<0x80>,
    .from_f32 = copy_floats<float>,
    .from_f16 = copy_floats<Half>,
    .from_bf16 = copy_bf16,
};

}  // namespace lowbit::kernels
