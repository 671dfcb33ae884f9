#include "base/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace lowbit {

std::vector<std::string> cgroup_folders(const std::string& controller, const std::string& root) {
  const std::string version_2 = root + "/sys/fs/cgroup";
  const std::string version_1 = version_2 + "/" + controller;
  std::vector<std::string> folders = {version_2, version_1};
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "number:controllers:/path", and lists no controllers under version 2.
  for (std::string number, listed, group; std::getline(groups, number, ':') &&
                                          std::getline(groups, listed, ':') &&
                                          std::getline(groups, group);) {
    const bool is_listed = ("," + listed + ",").find("," + controller + ",") != std::string::npos;
    if (!group.starts_with('/') || (!is_listed && !listed.empty())) continue;
    for (; group.size() > 1; group.resize(group.rfind('/'))) {
      folders.push_back((is_listed ? version_1 : version_2) + group);
    }
  }
  return folders;
}

size_t usable_memory(const std::string& root) {
  const long pages = sysconf(_SC_PHYS_PAGES);
  size_t bytes = pages > 0 ? static_cast<size_t>(pages * sysconf(_SC_PAGESIZE)) : ~size_t{0};
  for (const std::string& group : cgroup_folders("memory", root)) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      // "max" means that there is no limit.
      if (size_t limit = 0; std::ifstream(group + file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace lowbit
