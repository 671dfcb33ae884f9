#include "base/cgroup.h"

#include <gtest/gtest.h>

#include "support/temporary_folder.h"

namespace lowbit::test {
namespace {

TEST(UsableMemory, IsTheLeastOfTheEnclosingGroups) {
  const TemporaryFolder root;
  const size_t machine = usable_memory(root.path());
  EXPECT_GT(machine, size_t{1} << 26);
  root.write("proc/self/cgroup", "0::/pod/server\n");
  root.write("sys/fs/cgroup/pod/server/memory.max", "max\n");
  root.write("sys/fs/cgroup/other/memory.max", "1000\n");
  EXPECT_EQ(usable_memory(root.path()), machine);
  root.write("sys/fs/cgroup/pod/memory.max", "5000\n");
  EXPECT_EQ(usable_memory(root.path()), 5000U);
  root.write("sys/fs/cgroup/memory.max", "4000\n");
  EXPECT_EQ(usable_memory(root.path()), 4000U);
}

TEST(UsableMemory, ReadsVersion1) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:blkio,memory:/job\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  root.write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(usable_memory(root.path()), 7000U);
}

}  // namespace
}  // namespace lowbit::test
