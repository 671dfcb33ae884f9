#include "ops/fallback/determinant.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

// Overwrites the matrix.
double determinant_of(double* matrix, size_t order) {
  // The product's exponent is kept apart, so that only the result can overflow.
  double product = 1;
  int exponent = 0;
  for (size_t column = 0; column < order; ++column) {
    double* const top = matrix + column * order;
    double* pivot = top;
    for (double* row = top; row < matrix + order * order; row += order) {
      if (std::abs(row[column]) > std::abs(pivot[column]) || std::isnan(row[column])) pivot = row;
    }
    if (pivot[column] == 0) return 0;
    if (pivot != top) std::swap_ranges(top + column, top + order, pivot + column);
    int shift = 0;
    product = std::frexp(product * (pivot == top ? top[column] : -top[column]), &shift);
    if (std::isfinite(product)) exponent += shift;
    for (double* row = top + order; row < matrix + order * order; row += order) {
      const double factor = row[column] / top[column];
      for (size_t i = column + 1; i < order; ++i) row[i] -= factor * top[i];
    }
  }
  return std::ldexp(product, exponent);
}

template <typename T>
void write_determinant(const Buffers& buffers, size_t index, size_t order, double* scratch) {
  std::copy_n(static_cast<const T*>(buffers.inputs[0]) + index * order * order, order * order,
              scratch);
  static_cast<T*>(buffers.outputs[0])[index] = static_cast<T>(determinant_of(scratch, order));
}

}  // namespace

Step determinant_step(DType type, const Shape& input) {
  require(input.size() >= 2 && input.back() == input[input.size() - 2], "the input has shape ",
          input, ", but must be square matrices");
  const Shape output(input.begin(), input.end() - 2);
  const auto count = static_cast<size_t>(element_count(output));
  const auto order = static_cast<size_t>(input.back());
  const WorkspaceLayout layout = {.per_thread =
                                      checked_mul(checked_mul(order, order), sizeof(double))};
  const auto write = type == DType::f32 ? write_determinant<float> : write_determinant<double>;
  const auto run = [=](const Buffers& buffers, Executor& executor) {
    const size_t grain = ceil_div<size_t>(1024, order * order + 1);
    parallel_ranges(executor, count, grain, [&](size_t begin, size_t end, int thread) {
      auto* scratch = reinterpret_cast<double*>(layout.thread_part(buffers.workspace, thread));
      for (size_t index = begin; index < end; ++index) write(buffers, index, order, scratch);
    });
  };
  return {.output_shape = output, .kernel = "elimination", .workspace = layout, .run = run};
}

}  // namespace lowbit::ops
