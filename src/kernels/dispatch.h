// Choosing a back end at run time.
#pragma once

#include <string_view>
#include <vector>

#include "base/cpu_features.h"
#include "kernels/table.h"

namespace lowbit::kernels {

/// The back ends that this CPU can run, slowest first.
std::vector<const Table*> available();

/// The back end named `cap`, or else the nearest one that it extends and `cpu` can run; the
/// fastest, if `cap` is empty. Throws if `cap` names no back end of this architecture.
const Table& best_up_to(std::string_view cap, const CpuFeatures& cpu);

/// `best_up_to` the environment's `LOWBIT_ISA`, read once.
const Table& active();

}  // namespace lowbit::kernels
