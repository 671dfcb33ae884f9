// Softmax, or its logarithm, along one axis. The output may be the input's memory.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "ops/step.h"

namespace lowbit::ops {

struct SoftmaxSpec {
  DType type = DType::f32;  ///< f32 or f64.
  int64_t axis = -1;
  bool takes_log = false;
};

std::unique_ptr<Prepared> prepare_softmax(const SoftmaxSpec& spec,
                                          const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
