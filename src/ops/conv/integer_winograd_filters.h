// 8-bit filters, transformed for Winograd's method.
//
// The filter transform is scaled to integers, so the method gives 4 (for F(2, 3)) or 576 (for
// F(4, 3)) times the sum of `x * (w - w_zp)`, modulo 2^32. Of 576 = 9 x 64, the 9 has an inverse
// and the 64 costs six bits. So the sum comes out right if it fits the 30 or 26 bits that are left,
// and if the transformed filters fit 16. Both follow from the weights alone, for any input; a layer
// that fails either check takes another algorithm.
#pragma once

#include <optional>

#include "ops/conv/layer.h"

namespace lowbit::ops {

/// s16, as [output][position][input] with an even number of inputs. Absent if that would not be
/// exact.
std::optional<Tensor> exactly_transformed(const Layer& layer, const int8_t* filters, size_t tile);

}  // namespace lowbit::ops
