// The back ends of the architecture being compiled.
#pragma once

#include <vector>

#include "base/cpu_features.h"
#include "kernels/table.h"

namespace lowbit::kernels {

struct Backend {
  const Table* table;
  const Table* extends;  ///< The next that any CPU with this one can run; null for the first.
  bool runs_here;
};

/// Slowest first.
std::vector<Backend> backends(const CpuFeatures& cpu);

}  // namespace lowbit::kernels
