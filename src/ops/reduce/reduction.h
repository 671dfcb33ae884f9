// Sum, mean, minimum and maximum over any set of axes. The output must not overlap the input.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "lowbit/reduction.h"
#include "ops/step.h"

namespace lowbit::ops {

/// As `lowbit::Reduction`.
std::unique_ptr<Prepared> prepare_reduction(Reduce function, const ReductionOptions& options,
                                            const kernels::Table& table = kernels::active());

}  // namespace lowbit::ops
