#include "ops/reduce/reduction.h"

#include "base/entry_point.h"

namespace lowbit {

Reduction::Reduction(Reduce function, const ReductionOptions& options)
    : Operator("Reduction",
               entry_point("Reduction",
                           [&]() -> std::shared_ptr<const ops::Prepared> {
                             return ops::prepare_reduction(function, options);
                           }),
               options.input, options.output.value_or(options.input)) {}

}  // namespace lowbit
