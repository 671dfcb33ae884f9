// How much of the processor this process may use.
#pragma once

#include <string>
#include <vector>

namespace lowbit {

/// The numbers of the logical CPUs in the calling thread's affinity mask.
std::vector<int> allowed_cpus();

/// The physical cores that `cpus` lie on, or the cgroups' quota of CPUs if that is less; at
/// least 1. A second thread on a core would only compete for its vector units. `root` is put before
/// every path.
int usable_core_count(const std::vector<int>& cpus = allowed_cpus(), const std::string& root = {});

}  // namespace lowbit
