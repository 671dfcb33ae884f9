// Linux's control groups, through which a container limits a process.
#pragma once

#include <string>
#include <vector>

namespace lowbit {

/// The folders whose limits for a controller, such as "cpu", bind this process: those of its group
/// and of each enclosing one, under both versions of cgroups. Not all of them need exist. `root` is
/// put before every path.
std::vector<std::string> cgroup_folders(const std::string& controller,
                                        const std::string& root = {});

/// The bytes of memory that the machine has, or its cgroups allow if that is less.
size_t usable_memory(const std::string& root = {});

}  // namespace lowbit
