// Reductions and running totals in fallback loops, for any type but the packed ones. They compute
// in f64, s64 or u64, and convert each result once. Integers wrap around.
#pragma once

#include <memory>
#include <vector>

#include "ops/step.h"

namespace lowbit::ops {

enum class Accumulation : uint8_t { sum, mean, min, max, product, log_sum_exp };

/// `reduced` has an entry for each axis; those axes get size 1. A mean of integers is truncated,
/// and is 0 if there are none.
std::unique_ptr<Prepared> prepare_fallback_reduction(Accumulation accumulation, DType type,
                                                     std::vector<bool> reduced);

struct ScanSpec {
  Accumulation accumulation;  ///< Not the mean.
  DType type;
  int64_t axis;
  bool is_exclusive = false;  ///< A total leaves out the element at its own place.
  bool is_reversed = false;
};

std::unique_ptr<Prepared> prepare_scan(const ScanSpec& spec);

}  // namespace lowbit::ops
