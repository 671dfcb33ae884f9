#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lowbit/export.h"
#include "lowbit/operator.h"
#include "lowbit/quant_params.h"

namespace lowbit {

enum class Reduce : uint8_t { sum, mean, min, max };

struct ReductionOptions {
  /// The axes to reduce, in any order; negative ones count from the end. Empty means all.
  std::vector<int64_t> axes = {};
  /// Whether each reduced axis stays in the output's shape, with size 1.
  bool keep_dims = false;
  /// f32, f16, u8 or s8.
  Encoding input = {};
  /// The input's, if not given. It must be of the input's float type, or 8-bit if the input is.
  std::optional<Encoding> output = {};
};

/// The sum, mean, minimum or maximum over a set of axes.
///
///     lowbit::Reduction pool(lowbit::Reduce::mean, {.axes = {1, 2}});
///     lowbit::Tensor y = pool(x);
class LOWBIT_API Reduction : public Operator {
 public:
  explicit Reduction(Reduce function, const ReductionOptions& options = {});
};

}  // namespace lowbit
