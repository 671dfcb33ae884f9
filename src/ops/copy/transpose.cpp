// After merging axes, a permutation is either a copy of whole rows, or a batch of matrix
// transposes between the innermost axis of the source and that of the destination.
#include "ops/copy/transpose.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/parallel.h"
#include "kernels/transpose/transpose.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"
#include "tensor/strided.h"

namespace lowbit::ops {
namespace {

/// About the bytes of one call of the kernel, and the fewest that are worth a task of their own.
constexpr int64_t kPieceBytes = 32 * 1024;

/// A copy from strided to row-major memory, for a shape that is not empty.
class Gather {
 public:
  Gather(const Shape& shape, const Strides& strides, DType type, const kernels::Table& table)
      : kernels_(table.transpose),
        size_(static_cast<int64_t>(element_size(type))),
        batch_(merge_axes(shape, strides, row_major_strides(shape))) {
    for (CopyAxis& axis : batch_) axis = {axis.size, axis.from * size_, axis.to * size_};
    rows_ = take(batch_.end() - 1);
    const int64_t row_bytes = rows_.size * size_;
    if (rows_.from == size_ && !batch_.empty() &&
        (row_bytes == 2 || row_bytes == 4 || row_bytes == 8)) {
      size_ = row_bytes;
      rows_ = take(batch_.end() - 1);
    }
    const auto innermost = std::find_if(batch_.begin(), batch_.end(),
                                        [&](const CopyAxis& axis) { return axis.from == size_; });
    if (rows_.from == size_ && !batch_.empty()) {
      columns_ = take(batch_.end() - 1);
    } else if (innermost != batch_.end()) {
      columns_ = take(innermost);
    }

    const auto to_fill_piece = [&](int64_t other) {
      return round_up(ceil_div(kPieceBytes, other * size_), 64);
    };
    const int64_t least_rows = rows_.from == size_ ? 4096 : 128;
    piece_rows_ = std::min(rows_.size, std::max(least_rows, to_fill_piece(columns_.size)));
    piece_columns_ = std::min(columns_.size, to_fill_piece(piece_rows_));
    for (const CopyAxis& axis : batch_) matrices_ *= axis.size;
  }

  void run(const void* source, void* destination, Executor& executor) const {
    const int64_t row_pieces = ceil_div(rows_.size, piece_rows_);
    const int64_t pieces = row_pieces * ceil_div(columns_.size, piece_columns_);
    const auto copy_range = [&](int64_t begin, int64_t end) {
      int64_t index = begin / pieces * pieces;
      for_each_offset(batch_, begin / pieces, ceil_div(end, pieces), [&](int64_t from, int64_t to) {
        for (int64_t column = 0; column < columns_.size; column += piece_columns_) {
          for (int64_t row = 0; row < rows_.size; row += piece_rows_, ++index) {
            if (index < begin || index >= end) continue;
            copy_piece(static_cast<const uint8_t*>(source) + from,
                       static_cast<uint8_t*>(destination) + to, row, column);
          }
        }
      });
    };
    const int64_t grain = ceil_div(kPieceBytes, piece_rows_ * piece_columns_ * size_);
    parallel_ranges(executor, static_cast<size_t>(matrices_ * pieces), static_cast<size_t>(grain),
                    [&](size_t begin, size_t end, int) {
                      copy_range(static_cast<int64_t>(begin), static_cast<int64_t>(end));
                    });
  }

 private:
  CopyAxis take(std::vector<CopyAxis>::iterator axis) {
    const CopyAxis taken = *axis;
    batch_.erase(axis);
    return taken;
  }

  void copy_piece(const uint8_t* from, uint8_t* to, int64_t row, int64_t column) const {
    from += row * rows_.from + column * columns_.from;
    to += row * size_ + column * columns_.to;
    const int64_t rows = std::min(piece_rows_, rows_.size - row);
    const int64_t columns = std::min(piece_columns_, columns_.size - column);
    if (rows_.from != size_) {
      kernels_.transpose({from, rows_.from, to, columns_.to, rows, columns},
                         static_cast<size_t>(size_));
      return;
    }
    for (int64_t i = 0; i < columns; ++i) {
      std::memcpy(to + i * columns_.to, from + i * columns_.from,
                  static_cast<size_t>(rows * size_));
    }
  }

  const kernels::TransposeKernels& kernels_;
  int64_t size_;  ///< The bytes of an element; a short row that stays whole counts as one.
  // Strides are in bytes.
  std::vector<CopyAxis> batch_;
  CopyAxis rows_ = {};            ///< The destination's innermost axis.
  CopyAxis columns_ = {1, 0, 0};  ///< The source's; if that is the same, the next one out.
  int64_t matrices_ = 1;
  int64_t piece_rows_ = 0;
  int64_t piece_columns_ = 0;
};

class Transpose final : public Prepared {
 public:
  Transpose(const TransposeSpec& spec, const kernels::Table& table)
      : type_(spec.type), order_(normalize_order(spec.order, spec.order.size())), table_(table) {
    if (is_sub_byte(type_))
      fail(ErrorCode::unsupported, "transposing ", type_, " is not supported");
  }

  Step reshape(std::span<const Shape> inputs) const override {
    require(inputs.size() == 1, "transpose takes one input, not ", inputs.size());
    const Shape& shape = inputs[0];
    require(shape.size() == order_.size(), "the input has shape ", shape, ", but the order lists ",
            order_.size(), " axes");
    return strided_copy_step(type_, permuted(shape, order_),
                             permuted(row_major_strides(shape), order_), 0, table_);
  }

 private:
  DType type_;
  std::vector<int> order_;
  const kernels::Table& table_;
};

}  // namespace

std::unique_ptr<Prepared> prepare_transpose(const TransposeSpec& spec,
                                            const kernels::Table& table) {
  return std::make_unique<Transpose>(spec, table);
}

Step strided_copy_step(DType type, const Shape& shape, const Strides& strides, int64_t first_byte,
                       const kernels::Table& table) {
  Step step = {.output_shape = shape,
               .kernel = text("transpose/", table.isa),
               .run = [](const Buffers&, Executor&) {}};
  if (storage_size(type, element_count(shape)) == 0) return step;
  step.run = [gather = Gather(shape, strides, type, table), first_byte](const Buffers& buffers,
                                                                        Executor& executor) {
    gather.run(static_cast<const std::byte*>(buffers.inputs[0]) + first_byte, buffers.outputs[0],
               executor);
  };
  return step;
}

Tensor row_major(const Tensor& source, Executor& executor) {
  if (source.is_contiguous()) return source.int_repr();
  if (is_sub_byte(source.dtype())) return source.int_repr().clone();
  Tensor copy = Tensor::empty(source.dtype(), source.shape());
  Gather(source.shape(), source.strides(), source.dtype(), kernels::active())
      .run(source.raw_data(), copy.raw_data(), executor);
  return copy;
}

}  // namespace lowbit::ops
