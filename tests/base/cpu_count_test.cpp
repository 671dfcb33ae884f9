#include "base/cpu_count.h"

#include <gtest/gtest.h>

#include "support/temporary_folder.h"

namespace lowbit::test {
namespace {

void write_siblings(const TemporaryFolder& root, const std::vector<std::string>& lists) {
  for (size_t cpu = 0; cpu < lists.size(); ++cpu) {
    root.write(
        "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
        lists[cpu] + "\n");
  }
}

TEST(UsableCores, AreTheDistinctCoresOfTheMask) {
  const TemporaryFolder root;
  write_siblings(root, {"0,4", "1,5", "2,6", "3,7", "0,4", "1,5", "2,6", "3,7"});
  EXPECT_EQ(usable_core_count({0, 1, 2, 3, 4, 5, 6, 7}, root.path()), 4);
  EXPECT_EQ(usable_core_count({4, 5, 6}, root.path()), 3);
  EXPECT_EQ(usable_core_count({1, 5}, root.path()), 1);
}

TEST(UsableCores, MayHaveDifferentNumbersOfThreads) {
  const TemporaryFolder root;
  write_siblings(root, {"0-1", "0-1", "2-3", "2-3", "4", "5"});
  EXPECT_EQ(usable_core_count({0, 1, 2, 3, 4, 5}, root.path()), 4);
}

TEST(UsableCores, AreTheCpusIfTheTopologyIsHidden) {
  const TemporaryFolder root;
  EXPECT_EQ(usable_core_count({0, 2, 9}, root.path()), 3);
  write_siblings(root, {"", ""});
  EXPECT_EQ(usable_core_count({0, 1}, root.path()), 2);
  EXPECT_EQ(usable_core_count({}, root.path()), 1);
}

TEST(UsableCores, AreCappedByTheLeastQuotaRoundedUp) {
  const TemporaryFolder root;
  const std::vector<int> cpus = {0, 1, 2, 3, 4, 5};
  root.write("proc/self/cgroup", "0::/pod/server\n3:cpu,cpuacct:/job\n");
  root.write("sys/fs/cgroup/pod/server/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(usable_core_count(cpus, root.path()), 6);
  root.write("sys/fs/cgroup/pod/cpu.max", "350000 100000\n");
  EXPECT_EQ(usable_core_count(cpus, root.path()), 4);
  root.write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(usable_core_count(cpus, root.path()), 2);
}

}  // namespace
}  // namespace lowbit::test
