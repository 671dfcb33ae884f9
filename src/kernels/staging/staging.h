// Copies input into the form that the product kernels read: u8 for integers, f32 for floats.
#pragma once

#include <cstddef>

namespace lowbit::kernels {

struct StagingKernels {
  using Copy = void (*)(const void* from, void* to, size_t elements);

  Copy from_u8;
  Copy from_s8;  ///< Adds 128.
  Copy from_f32;
  Copy from_f16;
  Copy from_bf16;
};

}  // namespace lowbit::kernels
