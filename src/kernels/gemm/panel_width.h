// For kernel bodies only.
#pragma once

#include "kernels/body.h"

namespace lowbit::kernels {
namespace {

constexpr size_t kPanelVectors = kRegisters >= 32 ? 4 : 2;
constexpr size_t kPanelColumns = kPanelVectors * kLanes;

}  // namespace
}  // namespace lowbit::kernels
