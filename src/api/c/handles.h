// The handles that more than one part of the C API takes.
#pragma once

#include <memory>

#include "api/c/arguments.h"
#include "lowbit/executor.h"
#include "lowbit/lowbit.h"
#include "lowbit/session.h"
#include "lowbit/tensor.h"

struct lowbit_tensor {
  lowbit::Tensor tensor;
};

struct lowbit_executor {
  std::shared_ptr<lowbit::Executor> executor;  ///< Shared with the sessions that use it.
};

namespace lowbit::capi {

inline const Tensor& tensor_of(const lowbit_tensor* handle, const char* name) {
  return non_null(handle, name).tensor;
}

inline std::optional<Tensor> optional_tensor(const lowbit_tensor* handle) {
  return handle != nullptr ? std::optional(handle->tensor) : std::nullopt;
}

inline Executor& executor_of(const lowbit_executor* handle) {
  return handle != nullptr ? *handle->executor : calling_thread();
}

inline std::optional<uint64_t> seed_from(const uint64_t* seed) {
  return seed != nullptr ? std::optional(*seed) : std::nullopt;
}

inline RunOptions run_options_from(const lowbit_run_options* options) {
  const lowbit_run_options given = read_struct(options, "options");
  if (given.is_cancelled == nullptr) return {.seed = seed_from(given.seed)};
  return {[ask = given.is_cancelled, context = given.context] { return ask(context) != 0; },
          seed_from(given.seed)};
}

}  // namespace lowbit::capi
