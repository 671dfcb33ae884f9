// Broadcasting is reduced to nested loops in which a repeating input has a stride of 0. Kernels
// take the two innermost loops, so a thread's range of the output is cut into rectangles.
#include "ops/elementwise/broadcast.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/parallel.h"
#include "ops/element_types.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrain = 16384;
constexpr size_t kMostInputs = 3;

struct Axis {
  size_t size = 1;
  std::array<size_t, kMostInputs> strides = {};  ///< Zero where an input repeats.
};

/// The fewest axes that walk the inputs in the output's order, innermost first; at least two.
std::vector<Axis> plan_axes(std::span<const Shape> inputs, const Shape& output) {
  std::vector<Axis> axes;
  std::array<size_t, kMostInputs> passed = {1, 1, 1};
  for (size_t back = 1; back <= output.size(); ++back) {
    Axis axis = {static_cast<size_t>(output[output.size() - back])};
    if (axis.size == 1) continue;
    bool continues = !axes.empty();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (back <= inputs[i].size() && inputs[i][inputs[i].size() - back] != 1) {
        axis.strides[i] = std::exchange(passed[i], passed[i] * axis.size);
      }
      continues = continues && axis.strides[i] == axes.back().strides[i] * axes.back().size;
    }
    if (continues) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.size() < 2) axes.resize(2);
  return axes;
}

void check_divisors(DType type, const void* divisors, int64_t count) {
  const int64_t zero = with_fallback_type(type, [&]<typename T>(T) {
    const auto* first = static_cast<const T*>(divisors);
    return std::find(first, first + count, T{0}) - first;
  });
  require(zero == count, "integer division by zero, at element ", zero, " of the divisor");
}

class Broadcast final : public Prepared {
 public:
  explicit Broadcast(BroadcastSpec spec)
      : spec_(std::move(spec)), output_bytes_(element_size(spec_.output)) {
    for (const DType type : spec_.inputs) {
      if (is_sub_byte(type)) fail(ErrorCode::unsupported, type, " elements cannot be broadcast");
      input_bytes_.push_back(element_size(type));
    }
  }

  Step reshape(std::span<const Shape> inputs) const override {
    Shape shape = inputs[0];
    for (const Shape& other : inputs.subspan(1)) shape = broadcast_shapes(shape, other);
    const auto count = static_cast<size_t>(element_count(shape));
    const int64_t divisors = spec_.divides_integers && count > 0 ? element_count(inputs[1]) : 0;
    return {.output_shape = shape,
            .kernel = spec_.kernel,
            .operations = static_cast<double>(count),
            .run = [this, count, divisors, axes = plan_axes(inputs, shape)](const Buffers& buffers,
                                                                            Executor& executor) {
              if (divisors > 0) check_divisors(spec_.inputs[1], buffers.inputs[1], divisors);
              parallel_ranges(executor, count, kGrain, [&](size_t begin, size_t end, int) {
                while (begin < end) begin += run_rectangle(axes, buffers, begin, end);
              });
            }};
  }

 private:
  /// Computes the largest rectangle of the output that starts at element `begin` and stays before
  /// `end`, and returns its size.
  size_t run_rectangle(std::span<const Axis> axes, const Buffers& buffers, size_t begin,
                       size_t end) const {
    const Axis& columns = axes[0];
    const Axis& rows = axes[1];
    std::array<size_t, kMostInputs> offsets = {};
    size_t rest = begin;
    for (const Axis& axis : axes) {
      for (size_t i = 0; i < kMostInputs; ++i) offsets[i] += rest % axis.size * axis.strides[i];
      rest /= axis.size;
    }
    const auto operand = [&](size_t i) {
      return kernels::BinaryOperand{
          static_cast<const std::byte*>(buffers.inputs[i]) + offsets[i] * input_bytes_[i],
          rows.strides[i], columns.strides[i] == 0};
    };
    const size_t width = std::min(columns.size - begin % columns.size, end - begin);
    const size_t rows_left = rows.size - begin / columns.size % rows.size;
    const size_t height = width < columns.size ? 1 : std::min(rows_left, (end - begin) / width);
    spec_.rows({.a = operand(input_bytes_.size() - 2),
                .b = operand(input_bytes_.size() - 1),
                .output = static_cast<std::byte*>(buffers.outputs[0]) + begin * output_bytes_,
                .rows = height,
                .columns = width,
                .condition = operand(0)});
    return height * width;
  }

  BroadcastSpec spec_;
  size_t output_bytes_;
  std::vector<size_t> input_bytes_;
};

}  // namespace

Strides broadcast_strides(const Shape& shape, size_t rank) {
  Strides strides = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

std::unique_ptr<Prepared> prepare_broadcast(BroadcastSpec spec) {
  return std::make_unique<Broadcast>(std::move(spec));
}

}  // namespace lowbit::ops
