#pragma once

#include <string>
#include <vector>

#include "lowbit/export.h"

namespace lowbit {

struct CpuInfo {
  std::string name;                    ///< The processor's own description of itself.
  std::string isa;                     ///< The back end in use.
  std::vector<std::string> available;  ///< The back ends that this CPU can run, slowest first.
  int default_threads = 1;             ///< The physical cores that affinity and cgroup quota allow.
};

/// Throws if the environment variable `LOWBIT_ISA` names no back end.
LOWBIT_API CpuInfo cpu_info();

LOWBIT_API const char* version() noexcept;

}  // namespace lowbit
