// The handles that more than one part of the C API takes.
#pragma once

#include <memory>

#include "api/c/arguments.h"
#include "lowbit/executor.h"
#include "lowbit/lowbit.h"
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

inline Executor& executor_of(const lowbit_executor* handle) {
  return handle != nullptr ? *handle->executor : calling_thread();
}

}  // namespace lowbit::capi
