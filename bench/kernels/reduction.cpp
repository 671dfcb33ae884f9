#include "ops/reduce/reduction.h"

#include "steps.h"

namespace lowbit::bench {
namespace {

void add_reduction(const std::string& name, Reduce function, DType type, const Shape& shape,
                   const std::vector<int64_t>& axes) {
  add_step_case(name, type, {shape}, [=](const kernels::Table& table) {
    return ops::prepare_reduction(function, {.axes = axes, .input = {type}}, table);
  });
}

const bool registered = [] {
  for (unsigned mask = 1; mask < 64; ++mask) {
    std::vector<int64_t> axes;
    std::string name = "sum/2x3x5x7x11x13/axes";
    for (int64_t axis = 0; axis < 6; ++axis) {
      if ((mask >> axis & 1) == 0) continue;
      axes.push_back(axis);
      name += std::to_string(axis);
    }
    add_reduction(name, Reduce::sum, DType::f32, {2, 3, 5, 7, 11, 13}, axes);
  }
  for (const DType type : {DType::f32, DType::f16, DType::u8}) {
    add_reduction("mean/7x7x2048/spatial", Reduce::mean, type, {1, 7, 7, 2048}, {1, 2});
    add_reduction("mean/128x768/rows", Reduce::mean, type, {128, 768}, {1});
    add_reduction("max/128x768/rows", Reduce::max, type, {128, 768}, {1});
    add_reduction("sum/2048x2048/columns", Reduce::sum, type, {2048, 2048}, {0});
    add_reduction("sum/2048x2048/all", Reduce::sum, type, {2048, 2048}, {});
  }
  return true;
}();

}  // namespace
}  // namespace lowbit::bench
