// Trilu, ReverseSequence and TensorScatter, which treat each position of a sequence in its own way.
#include <algorithm>

#include "base/parallel.h"
#include "nodes/shaping.h"
#include "ops/copying.h"

namespace lowbit::nodes {
namespace {

using ops::Buffers;
using ops::bytes_from;
using ops::count_of;
using ops::input_bytes;
using ops::output_bytes;

// Calls `body(row)` for rows of `bytes` bytes each.
template <typename Body>
void for_each_row(Executor& executor, size_t rows, size_t bytes, const Body& body) {
  if (bytes == 0) return;
  parallel_ranges(executor, rows, ops::kGrainBytes / bytes, [&](size_t row, size_t end, int) {
    for (; row < end; ++row) body(row);
  });
}

class Trilu final : public ParameterizedOp {
 public:
  explicit Trilu(bool is_upper) : is_upper_(is_upper) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& node, const Values& values) const override {
    const int64_t diagonal = values[1] ? integer_of(*values[1], "the diagonal") : 0;
    return [this, diagonal, type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{step_for(type, shapes[0], diagonal)};
    };
  }

 private:
  ops::Step step_for(DType type, const Shape& shape, int64_t diagonal) const {
    require(shape.size() >= 2, "the input has shape ", shape, ", but must hold matrices");
    const int64_t height = shape[shape.size() - 2];
    const int64_t width = shape.back();
    // The first column of the first row that is kept if upper, and cleared if lower.
    const int64_t first = std::clamp(diagonal, -height, width) + (is_upper_ ? 0 : 1);
    const auto run = [=, is_upper = is_upper_, size = bytes_from(type, {}, 0),
                      rows = count_of(shape, 0, shape.size() - 1)](const Buffers& buffers,
                                                                   Executor& executor) {
      const size_t bytes = static_cast<size_t>(width) * size;
      for_each_row(executor, rows, bytes, [&](size_t row) {
        const int64_t column = first + static_cast<int64_t>(row) % height;
        const size_t left = static_cast<size_t>(std::clamp<int64_t>(column, 0, width)) * size;
        const size_t kept = row * bytes + (is_upper ? left : 0);
        const size_t cleared = row * bytes + (is_upper ? 0 : left);
        std::memcpy(output_bytes(buffers) + kept, input_bytes(buffers) + kept,
                    is_upper ? bytes - left : left);
        std::memset(output_bytes(buffers) + cleared, 0, is_upper ? left : bytes - left);
      });
    };
    return {.output_shape = shape, .kernel = "triangle", .run = run};
  }

  bool is_upper_;
};

class ReverseSequence final : public Op, public MovesData {
 public:
  explicit ReverseSequence(bool batch_leads) : batch_leads_(batch_leads) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      return Binding{step_for(type, shapes[0], shapes[1])};
    };
  }

 private:
  ops::Step step_for(DType type, const Shape& shape, const Shape& lengths_shape) const {
    require(shape.size() >= 2 && lengths_shape == Shape{shape[batch_leads_ ? 0 : 1]},
            "lengths of shape ", lengths_shape, " do not fit an input of shape ", shape);
    const auto batch = static_cast<size_t>(lengths_shape[0]);
    const auto steps = static_cast<size_t>(shape[batch_leads_ ? 1 : 0]);
    const auto run = [=, batch_leads = batch_leads_, bytes = bytes_from(type, shape, 2)](
                         const Buffers& buffers, Executor& executor) {
      const auto* lengths = static_cast<const int64_t*>(buffers.inputs[1]);
      for (const int64_t length : std::span(lengths, batch)) {
        require(static_cast<size_t>(length) <= steps, "the length ", length,
                " is out of range for sequences of ", steps, " steps");
      }
      const size_t stride = batch_leads ? 1 : batch;
      for_each_row(executor, batch * steps, bytes, [&](size_t row) {
        const size_t step = row / stride % steps;
        const auto length = static_cast<size_t>(lengths[batch_leads ? row / steps : row % batch]);
        const size_t from =
            step < length ? row - step * stride + (length - 1 - step) * stride : row;
        ops::copy_item(output_bytes(buffers) + row * bytes, input_bytes(buffers) + from * bytes,
                       bytes);
      });
    };
    return {.output_shape = shape, .kernel = "reverse", .run = run};
  }

  bool batch_leads_;
};

struct CacheUpdate {
  size_t batch;
  size_t rows;  // For each item of the batch.
  int64_t capacity;
  int64_t length;
  size_t bytes;  // Of one position.
  bool is_circular;

  void operator()(const Buffers& buffers, Executor& executor) const {
    const auto* starts =
        buffers.inputs.size() > 2 ? static_cast<const int64_t*>(buffers.inputs[2]) : nullptr;
    for (const int64_t start : std::span(starts, starts && !is_circular ? batch : 0)) {
      require(start >= 0 && start <= capacity - length, length, " positions from index ", start,
              " do not fit a cache of ", capacity);
    }
    const size_t cache_bytes = static_cast<size_t>(capacity) * bytes;
    const size_t update_bytes = static_cast<size_t>(length) * bytes;
    ops::copy_bytes(output_bytes(buffers), input_bytes(buffers), batch * rows * cache_bytes,
                    executor);
    for_each_row(executor, batch * rows, update_bytes, [&](size_t row) {
      const int64_t start = starts ? starts[row / rows] % capacity : 0;
      const size_t at = static_cast<size_t>(start < 0 ? start + capacity : start) * bytes;
      const size_t head = std::min(update_bytes, cache_bytes - at);
      std::byte* to = output_bytes(buffers) + row * cache_bytes;
      const std::byte* from = input_bytes(buffers, 1) + row * update_bytes;
      std::memcpy(to + at, from, head);
      std::memcpy(to, from + head, update_bytes - head);
    });
  }
};

class TensorScatter final : public Op, public MovesData {
 public:
  TensorScatter(int64_t axis, bool is_circular) : axis_(axis), is_circular_(is_circular) {}

  std::vector<TensorType> infer(const Node& node) const override { return {node.input_type(0)}; }

  size_t moved_inputs(const Node& /*node*/) const override { return 2; }
  bool keeps_every_element() const override { return false; }

  Binder prepare(const Node& node, const Values& /*values*/) const override {
    return [this, type = node.writes().type](std::span<const Shape> shapes) {
      const Shape& cache = shapes[0];
      const size_t axis = normalize_axis(axis_, cache.size());
      require(axis > 0, "the sequence axis cannot be the batch axis");
      Shape update = cache;
      if (shapes[1].size() == cache.size()) update[axis] = std::min(shapes[1][axis], cache[axis]);
      require(shapes[1] == update, "an update of shape ", shapes[1],
              " does not fit a cache of shape ", cache);
      require(shapes.size() == 2 || shapes.back() == Shape{cache[0]},
              "the write indices have shape ", shapes.back(), ", but the batch is ", cache[0]);
      const CacheUpdate run{count_of(cache, 0, 1), count_of(cache, 1, axis),          cache[axis],
                            update[axis],          bytes_from(type, cache, axis + 1), is_circular_};
      return Binding{.step = {.output_shape = cache, .kernel = "scatter", .run = run},
                     .overwritable = kFirstOperand};
    };
  }

 private:
  int64_t axis_;
  bool is_circular_;
};

}  // namespace

void import_trilu(Import& import) {
  check_index_type(import.optional_input(1), "the diagonal");
  import.emit(import.make<Trilu>(import.attributes.flag("upper", true)),
              {import.input(0), import.optional_input(1)});
}

void import_reverse_sequence(Import& import) {
  const Ints axes = {import.attributes.integer("batch_axis", 1),
                     import.attributes.integer("time_axis", 0)};
  require(axes == Ints{0, 1} || axes == Ints{1, 0}, "the batch and time axes are ", axes,
          ", but must be 0 and 1 in either order");
  check_type(import.input(1), {DType::s64}, "the lengths");
  import.emit(import.make<ReverseSequence>(axes[0] == 0), {import.input(0), import.input(1)});
}

void import_tensor_scatter(Import& import) {
  check_same_type(import.input(0), import.input(1), "the update");
  check_type(import.optional_input(2), {DType::s64}, "the write indices");
  const bool is_circular = read_choice(import.attributes, "mode", {"linear", "circular"}) == 1;
  import.emit(import.make<TensorScatter>(import.attributes.integer("axis", -2), is_circular),
              {import.input(0), import.input(1), import.optional_input(2)});
}

}  // namespace lowbit::nodes
