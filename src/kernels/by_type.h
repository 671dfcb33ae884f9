// Tables with one kernel for each element type. Only callers may index them, not kernel bodies.
#pragma once

#include "lowbit/dtype.h"

namespace lowbit::kernels {

/// For the types that a model's nodes compute in.
template <typename Function>
struct ByComputeType {
  Function* f32;
  Function* u8;
  Function* s8;

  Function* operator[](DType type) const {
    if (type == DType::f32) return f32;
    return type == DType::u8 ? u8 : s8;
  }
};

/// For f16 as well, which only conversions and the public operators meet.
template <typename Function>
struct ByStorageType {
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
