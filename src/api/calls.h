// What the public calls on sessions and language models share.
#pragma once

#include <memory>
#include <string>

#include "api/executors.h"
#include "base/cgroup.h"
#include "base/entry_point.h"
#include "base/float_mode.h"
#include "base/memory_account.h"
#include "base/thread_pool.h"
#include "kernels/dispatch.h"

namespace lowbit::api {

/// Runs `body` in the default floating-point mode, with errors that name the model's file if there
/// is one. An invalid argument is reported as `blame`.
template <typename Body>
auto running(const Body& body, const std::string& file = {},
             ErrorCode blame = ErrorCode::invalid_argument) {
  const DefaultFloatMode mode;
  try {
    return body();
  } catch (const std::exception&) {
    const Error error = caught_error();
    fail(error.code() == ErrorCode::invalid_argument ? blame : error.code(), file,
         file.empty() ? "" : ": ", error.what());
  }
}

/// The same on a new memory account. While loading, every argument comes from the model.
template <typename Body>
auto loading(const std::string& file, size_t memory_limit, const Body& body) {
  kernels::active();  // A bad LOWBIT_ISA is no fault of the model or of any node.
  const auto on_new_account = [&] {
    const ChargeTo model(
        std::make_shared<MemoryAccount>(memory_limit > 0 ? memory_limit : usable_memory()));
    return body();
  };
  return running(on_new_account, file, ErrorCode::invalid_model);
}

/// The caller's executor, or else the shared workers.
inline std::shared_ptr<Executor> executor_for(int threads, std::shared_ptr<Executor> given) {
  if (!given) return std::make_shared<SharedExecutor>(threads);
  check_executor(*given);
  require(threads == 0 || threads == given->threads(), "the thread count is ", threads,
          ", but the executor has ", given->threads(), "; leave it at 0");
  return given;
}

}  // namespace lowbit::api
