// Symmetric 8-bit quantization that finds a scale for each row in each run.
#pragma once

#include <memory>
#include <vector>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

/// kernels/dynamic/dynamic.h has the formulas.
struct RowQuantizeSpec {
  DType output = DType::u8;  ///< u8 with a zero point of 128, or s8.
  float limit = 127;
  float least_scale = 0x1p-100F;
  bool divides = false;
  std::vector<float> factors = {};  ///< None, or one for each element of a row.
};

/// Whether the limit and the least scale keep every level far from overflow.
bool is_supported(const RowQuantizeSpec& spec);

/// Takes f32 [..., length], and gives the levels and then the f32 scales, [..., 1].
std::unique_ptr<Prepared> prepare_row_quantize(RowQuantizeSpec spec,
                                               const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
