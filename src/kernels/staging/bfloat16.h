// For kernel bodies only.
#pragma once

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

/// Reads `count <= kLanes` bf16 values, each of which is the high half of its f32.
LOWBIT_INLINE F32 load_bf16(const void* from, size_t count = kLanes) {
  return as<F32>(as<U32>(widen_low(as<U16>(load_bytes(from, count * 2)))) << 16);
}

}  // namespace
}  // namespace lowbit::kernels
