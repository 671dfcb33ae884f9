// The loop of an operator that maps each element of one input to one of the output.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ops/step.h"

namespace lowbit::ops {

struct ElementMap {
  std::string kernel;
  DType input;
  DType output;
  std::function<void(const void* input, void* output, size_t count)> run;
  size_t grain;  ///< The fewest elements that are worth a task; they fill whole bytes.
};

std::unique_ptr<Prepared> prepare_map(ElementMap map);

}  // namespace lowbit::ops
