#include "ops/softmax.h"

#include <algorithm>

#include "base/parallel.h"
#include "kernels/softmax/softmax.h"
#include "ops/element_types.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrain = 4096;
/// The columns of one task: whole cache lines, so that threads seldom share one.
constexpr size_t kColumns = 32;

/// The input as [outer, length, inner].
struct Extents {
  size_t outer;
  size_t length;
  size_t inner;
  /// By position alone: the order of the sum must not change when a later axis shrinks to 1.
  bool is_last_axis;
};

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
            .kernel = text("softmax/", table_.isa),
            .operations = static_cast<double>(count),
            .run = [this, count, extents](const Buffers& buffers, Executor& executor) {
              if (count > 0) run(extents, buffers, executor);
            }};
  }

 private:
  void run(const Extents& extents, const Buffers& buffers, Executor& executor) const {
    const size_t bands = ceil_div(extents.inner, kColumns);
    const size_t grain = ceil_div(kGrain, extents.length * std::min(extents.inner, kColumns));
    const size_t element_bytes = element_size(spec_.type);
    parallel_ranges(executor, extents.outer * bands, grain, [&](size_t begin, size_t end, int) {
      for (size_t task = begin; task < end; ++task) {
        const size_t column = task % bands * kColumns;
        const size_t offset =
            (task / bands * extents.length * extents.inner + column) * element_bytes;
        const std::byte* input = static_cast<const std::byte*>(buffers.inputs[0]) + offset;
        std::byte* output = static_cast<std::byte*>(buffers.outputs[0]) + offset;
        if (extents.is_last_axis) {
          table_.softmax.row[spec_.type](input, output, extents.length);
        } else {
          table_.softmax.columns[spec_.type](input, output, extents.length, extents.inner,
                                             std::min(extents.inner - column, kColumns));
        }
      }
    });
  }

  SoftmaxSpec spec_;
  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_softmax(const SoftmaxSpec& spec, const kernels::Table& table) {
  check_vector_float(spec.type);
  return std::make_unique<Softmax>(spec, table);
}

}  // namespace lowbit::ops
