// For kernel bodies only.
#pragma once

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

/// The back end without intrinsics, for which faster forms of a loop would only add size.
constexpr bool kIsPortable = kRegisters == 16 && kLanes == 4;

}  // namespace
}  // namespace lowbit::kernels
