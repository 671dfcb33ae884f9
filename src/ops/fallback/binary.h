// The elementwise functions of two inputs, for the types that have no kernel.
#pragma once

#include "ops/elementwise/binary.h"
#include "ops/elementwise/broadcast.h"

namespace lowbit::ops {

/// For the types of `spec`. Throws if the function does not take them.
BinaryRowsFunction fallback_binary_rows(BinaryFunction function, const BroadcastSpec& spec,
                                        const kernels::Table& table);

}  // namespace lowbit::ops
