// What the public operators ask of a caller's executor.
#pragma once

#include "base/error.h"
#include "lowbit/executor.h"

namespace lowbit::api {

inline void check_executor(const Executor& executor) {
  require(executor.threads() >= 1, "the executor has ", executor.threads(),
          " threads, but needs at least 1");
}

}  // namespace lowbit::api
