#include "ops/elementwise/broadcast.h"

#include <algorithm>
#include <utility>

#include "ops/element_types.h"
#include "tensor/shape.h"

namespace lowbit::ops {
namespace {

constexpr size_t kGrain = 16384;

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
    BroadcastLoops loops(inputs);
    const int64_t divisors =
        spec_.divides_integers && loops.size() > 0 ? element_count(inputs[1]) : 0;
    Step step{loops.output_shape(), spec_.kernel, static_cast<double>(loops.size())};
    step.run = [this, divisors, loops = std::move(loops)](const Buffers& buffers,
                                                          Executor& executor) {
      if (divisors > 0) check_divisors(spec_.inputs[1], buffers.inputs[1], divisors);
      loops.for_each_rectangle(executor, kGrain, [&](const BroadcastLoops::Rectangle& rectangle) {
        run_rectangle(loops, buffers, rectangle);
      });
    };
    return step;
  }

 private:
  void run_rectangle(const BroadcastLoops& loops, const Buffers& buffers,
                     const BroadcastLoops::Rectangle& rectangle) const {
    const auto operand = [&](size_t i) {
      return loops.operand(i, buffers.inputs[i], input_bytes_[i], rectangle);
    };
    spec_.rows(
        {.a = operand(input_bytes_.size() - 2),
         .b = operand(input_bytes_.size() - 1),
         .output = static_cast<std::byte*>(buffers.outputs[0]) + rectangle.first * output_bytes_,
         .rows = rectangle.rows,
         .columns = rectangle.columns,
         .condition = operand(0)});
  }

  BroadcastSpec spec_;
  size_t output_bytes_;
  std::vector<size_t> input_bytes_;
};

}  // namespace

BroadcastLoops::BroadcastLoops(std::span<const Shape> inputs)
    : output_(inputs[0]), inputs_(inputs.size()) {
  for (const Shape& other : inputs.subspan(1)) output_ = broadcast_shapes(output_, other);
  size_ = static_cast<size_t>(element_count(output_));
  std::vector<size_t> passed(inputs_, 1);
  strides_.reserve(std::max<size_t>(output_.size(), 2) * inputs_);
  for (size_t back = 1; back <= output_.size(); ++back) {
    const auto size = static_cast<size_t>(output_[output_.size() - back]);
    if (size == 1) continue;
    bool continues = !sizes_.empty();
    for (size_t i = 0; i < inputs_; ++i) {
      const bool varies = back <= inputs[i].size() && inputs[i][inputs[i].size() - back] != 1;
      const size_t stride = varies ? std::exchange(passed[i], passed[i] * size) : 0;
      continues = continues && stride == strides_[strides_.size() - inputs_] * sizes_.back();
      strides_.push_back(stride);
    }
    if (continues) {
      sizes_.back() *= size;
    } else {
      sizes_.push_back(size);
    }
    strides_.resize(sizes_.size() * inputs_);
  }
  if (sizes_.size() < 2) sizes_.resize(2, 1);
  strides_.resize(sizes_.size() * inputs_);
}

kernels::BinaryOperand BroadcastLoops::operand(size_t input, const void* data, size_t element_bytes,
                                               const Rectangle& rectangle) const {
  size_t offset = 0;
  for (size_t axis = 0, rest = rectangle.first; rest > 0; rest /= sizes_[axis++]) {
    offset += rest % sizes_[axis] * strides_[axis * inputs_ + input];
  }
  return {static_cast<const std::byte*>(data) + offset * element_bytes, strides_[inputs_ + input],
          strides_[input] == 0};
}

BroadcastLoops::Rectangle BroadcastLoops::largest_rectangle(size_t begin, size_t end) const {
  const size_t width = std::min(sizes_[0] - begin % sizes_[0], end - begin);
  const size_t rows_left = sizes_[1] - begin / sizes_[0] % sizes_[1];
  return {begin, width < sizes_[0] ? 1 : std::min(rows_left, (end - begin) / width), width};
}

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
