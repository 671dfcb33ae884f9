// Opens every kernel body. The body's functions go in an unnamed namespace, and it ends with:
//
//   LOWBIT_DEFINE_KERNELS(ExampleKernels, example) = {.first = first, .second = second};
#pragma once

#include "simd/vector.h"

#define LOWBIT_DEFINE_KERNELS(Type, name) \
  namespace LOWBIT_ISA {                  \
  extern const Type name;                 \
  }                                       \
  constinit const Type LOWBIT_ISA::name

namespace lowbit::kernels {
using namespace simd;
}  // namespace lowbit::kernels
