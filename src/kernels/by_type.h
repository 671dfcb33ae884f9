#pragma once

#include "lowbit/dtype.h"

namespace lowbit::kernels {

/// A kernel for each float type. Indexing is for callers, not for kernel bodies.
template <typename Function>
struct ByFloatType {
  Function* f32;
  Function* f16;

  Function* operator[](DType type) const { return type == DType::f32 ? f32 : f16; }
};

/// A kernel for each float and 8-bit type.
template <typename Function>
struct ByType {
  Function* f32;
  Function* f16;
  Function* u8;
  Function* s8;

  Function* operator[](DType type) const {
    if (type == DType::f32) return f32;
    if (type == DType::f16) return f16;
    return type == DType::u8 ? u8 : s8;
  }
};

}  // namespace lowbit::kernels
