// The loops of an elementwise operator with several inputs, with NumPy's broadcasting.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/parallel.h"
#include "kernels/binary/binary.h"
#include "ops/step.h"

namespace lowbit::ops {

using BinaryRowsFunction = std::function<void(const kernels::BinaryRows&)>;

/// The address of an operand's element of `size` bytes.
inline const std::byte* operand_address(kernels::BinaryOperand operand, size_t row, size_t column,
                                        size_t size) {
  return static_cast<const std::byte*>(operand.data) +
         (row * operand.row_stride + (operand.repeats ? 0 : column)) * size;
}

/// Broadcasting as nested loops, in which a repeating input has a stride of 0. Kernels take the two
/// innermost loops, so a thread's range of the output is cut into rectangles.
class BroadcastLoops {
 public:
  struct Rectangle {
    size_t first;  ///< Its first element in the output.
    size_t rows;
    size_t columns;
  };

  explicit BroadcastLoops(std::span<const Shape> inputs);

  const Shape& output_shape() const { return output_; }
  size_t size() const { return size_; }

  template <typename Body>
  void for_each_rectangle(Executor& executor, size_t grain, const Body& body) const {
    parallel_ranges(executor, size_, grain, [&](size_t begin, size_t end, int /*thread*/) {
      while (begin < end) {
        const Rectangle rectangle = largest_rectangle(begin, end);
        body(rectangle);
        begin += rectangle.rows * rectangle.columns;
      }
    });
  }

  /// The part of an input that lies under a rectangle.
  kernels::BinaryOperand operand(size_t input, const void* data, size_t element_bytes,
                                 const Rectangle& rectangle) const;

 private:
  Rectangle largest_rectangle(size_t begin, size_t end) const;

  Shape output_;
  size_t size_;
  size_t inputs_;
  std::vector<size_t> sizes_;    // Of the fewest axes that will do, innermost first; at least two.
  std::vector<size_t> strides_;  // [axis][input].
};

struct BroadcastSpec {
  std::string kernel;
  BinaryRowsFunction rows;
  /// The last two inputs are the rows' `a` and `b`, and one before them is their `condition`.
  std::vector<DType> inputs;
  DType output;
  /// Makes the step throw if `b` holds a zero, before it writes anything.
  bool divides_integers = false;
};

/// The strides of a row-major `shape` that is broadcast to `rank` axes: 0 where it repeats.
Strides broadcast_strides(const Shape& shape, size_t rank);

/// Throws for the packed types.
std::unique_ptr<Prepared> prepare_broadcast(BroadcastSpec spec);

}  // namespace lowbit::ops
