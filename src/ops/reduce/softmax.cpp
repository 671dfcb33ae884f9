#include "ops/reduce/softmax.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/math/functions.h"
#include "base/parallel.h"
#include "kernels/softmax/softmax.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr size_t kSoftmaxGrain = 4096;
/// The columns of one task: whole cache lines, so that threads seldom share one.
constexpr size_t kColumns = 32;

/// The input as [outer, length, inner].
struct Extents {
  size_t outer;
  size_t length;
  size_t inner;
  /// Not the same as `inner == 1`: the order of the sum must not change when a later axis has
  /// size 1.
  bool is_last_axis;
};

// Terms equal to 1 (the maxima) are counted separately, or they would round the small ones away.
void softmax_of_doubles(const double* input, double* output, const Extents& extents,
                        bool takes_log) {
  const size_t stride = extents.inner;
  const size_t end = extents.length * stride;
  double peak = -HUGE_VAL;
  for (size_t at = 0; at < end; at += stride) peak = std::max(peak, input[at]);
  double ties = -1;
  double rest = 0;
  for (size_t at = 0; at < end; at += stride) {
    const double shifted = input[at] - peak;
    const double term = math::exp(shifted);
    (term == 1 ? ties : rest) += term;
    output[at] = takes_log ? shifted : term;
  }
  const double shared = takes_log ? math::log1p(ties + rest) : ties + 1 + rest;
  for (size_t at = 0; at < end; at += stride) {
    output[at] = takes_log ? output[at] - shared : output[at] / shared;
  }
}

class Softmax final : public Prepared {
 public:
  Softmax(const SoftmaxSpec& spec, const kernels::Table& table) : spec_(spec), table_(table) {}

  Step reshape(std::span<const Shape> inputs) const override {
    const std::span<const int64_t> shape = inputs[0];
    const size_t axis = normalize_axis(spec_.axis, shape.size());
    const int64_t count = element_count(shape);
    const Extents extents = {
        static_cast<size_t>(element_count(shape.first(axis))), static_cast<size_t>(shape[axis]),
        static_cast<size_t>(element_count(shape.subspan(axis + 1))), axis + 1 == shape.size()};
    return {.output_shape = inputs[0],
            .kernel = text(spec_.takes_log ? "log-" : "", "softmax/",
                           spec_.type == DType::f64 ? "loop" : table_.isa),
            .operations = static_cast<double>(count),
            .run = [this, count, extents](const Buffers& buffers, Executor& executor) {
              if (count > 0) run(extents, buffers, executor);
            }};
  }

 private:
  void run(const Extents& extents, const Buffers& buffers, Executor& executor) const {
    const size_t bands = ceil_div(extents.inner, kColumns);
    const size_t grain =
        ceil_div(kSoftmaxGrain, extents.length * std::min(extents.inner, kColumns));
    const kernels::SoftmaxForm& form =
        spec_.takes_log ? table_.softmax.logarithmic : table_.softmax.linear;
    parallel_ranges(executor, extents.outer * bands, grain, [&](size_t begin, size_t end, int) {
      for (size_t task = begin; task < end; ++task) {
        const size_t column = task % bands * kColumns;
        const size_t offset = task / bands * extents.length * extents.inner + column;
        const size_t columns = std::min(extents.inner - column, kColumns);
        if (spec_.type == DType::f64) {
          for (size_t at = offset; at < offset + columns; ++at) {
            softmax_of_doubles(static_cast<const double*>(buffers.inputs[0]) + at,
                               static_cast<double*>(buffers.outputs[0]) + at, extents,
                               spec_.takes_log);
          }
          continue;
        }
        const float* input = static_cast<const float*>(buffers.inputs[0]) + offset;
        float* output = static_cast<float*>(buffers.outputs[0]) + offset;
        // One call takes all the rows of this range.
        if (extents.is_last_axis) return form.rows(input, output, extents.length, end - begin);
        form.columns(input, output, extents.length, extents.inner, columns);
      }
    });
  }

  SoftmaxSpec spec_;
  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_softmax(const SoftmaxSpec& spec, const kernels::Table& table) {
  require(spec.type == DType::f32 || spec.type == DType::f64, "the element type is ", spec.type,
          ", but must be f32 or f64");
  return std::make_unique<Softmax>(spec, table);
}

}  // namespace lowbit::ops
