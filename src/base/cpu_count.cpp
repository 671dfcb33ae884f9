#include "base/cpu_count.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <limits>
#include <numeric>
#include <set>
#include <thread>

#include "base/arithmetic.h"
#include "base/cgroup.h"

#if defined(__linux__)
#include <sched.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace lowbit {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int>::max();

// Reads a quota and a period: from one file under cgroup v2, from two under v1. "max" and -1 both
// mean that there is no quota.
int64_t quota_in(const std::string& quota_file, const std::string& period_file = {}) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(quota_file) >> quota >> period;
  if (!period_file.empty()) std::ifstream(period_file) >> period;
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kNoLimit;
}

int64_t cgroup_cpu_limit(const std::string& root) {
  int64_t limit = kNoLimit;
  for (const std::string& group : cgroup_folders("cpu", root)) {
    limit = std::min({limit, quota_in(group + "/cpu.max"),
                      quota_in(group + "/cpu.cfs_quota_us", group + "/cpu.cfs_period_us")});
  }
  return limit;
}

int64_t core_count(const std::vector<int>& cpus, const std::string& root) {
#if defined(__APPLE__)
  int32_t count = 0;
  size_t size = sizeof count;
  if (root.empty() && sysctlbyname("hw.physicalcpu", &count, &size, nullptr, 0) == 0) return count;
#endif
  // The CPUs of one core have the same list of siblings, whereas `core_id` repeats in each socket.
  // A CPU whose list is hidden, as in some sandboxes, counts as a core.
  std::set<std::string> cores;
  const std::string prefix = root + "/sys/devices/system/cpu/cpu";
  for (const int cpu : cpus) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(prefix + siblings + "/topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
  }
  return std::ssize(cores);
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
#if defined(__linux__)
  // The call fails if the mask is shorter than the kernel's, which has up to 8192 bits.
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(0, sizeof mask, mask.data()) == 0) {
    const int count = CPU_COUNT_S(sizeof mask, mask.data());
    for (int cpu = 0; std::ssize(cpus) < count; ++cpu) {
      if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
    }
    return cpus;
  }
#endif
  cpus.resize(std::thread::hardware_concurrency());
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

int usable_core_count(const std::vector<int>& cpus, const std::string& root) {
  return static_cast<int>(std::clamp<int64_t>(core_count(cpus, root), 1, cgroup_cpu_limit(root)));
}

}  // namespace lowbit
