// What the processor can do.
#pragma once

#include <string>

namespace lowbit {

/// A flag is set only if the operating system also saves the registers that it needs.
struct CpuFeatures {
  bool avx2 = false;  ///< With FMA and F16C.
  bool avx_vnni = false;
  bool avx512 = false;  ///< F, BW, DQ and VL.
  bool avx512_vnni = false;
  bool neon_dot = false;
  bool neon_i8mm = false;  ///< With the dot product.
};

const CpuFeatures& cpu_features();

std::string cpu_name();

}  // namespace lowbit
