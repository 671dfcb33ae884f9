#include "runtime/slots.h"

#include <algorithm>

#include "base/error.h"
#include "graph/shape_limits.h"
#include "tensor/shape.h"

namespace lowbit::runtime {

ShapeTable::Id ShapeTable::find_or_add(const Shape& shape) {
  constexpr Id kLately = 12;
  const int64_t elements = element_count(shape);
  for (Id id = size_; id-- > size_ - std::min(size_, kLately);) {
    if (entries_[id].elements == elements && entries_[id].shape == shape) return id;
  }
  return add(shape);
}

ShapeTable::Id ShapeTable::add(const Shape& shape) {
  if (size_ == entries_.size()) entries_.emplace_back();
  replace(size_, shape);
  return size_++;
}

void ShapeTable::replace(Id id, const Shape& shape) {
  graph::check_limits(shape);
  // Later nodes are planned before this is allocated, and their offsets in bytes must not overflow.
  constexpr int64_t kMostElements = int64_t{1} << 48;
  const int64_t elements = element_count(shape);
  if (elements > kMostElements) {
    fail(ErrorCode::limit_exceeded, "the shape ", shape, " has too many elements; the limit is ",
         kMostElements);
  }
  entries_[id].elements = elements;
  entries_[id].shape = shape;
}

Slots::Slots(const Program& program) : slots_(program.values().size()) {
  for (SlotId slot = 0; slot < slots_.size(); ++slot) {
    if (const std::optional<Tensor>& constant = program.values()[slot]->constant) {
      slots_[slot].refer_to(*constant);
      slots_[slot].shape = shapes_.find_or_add(constant->shape());
    }
  }
  for (SlotId slot = 0; slot < program.input_count(); ++slot) slots_[slot].shape = shapes_.add({});
}

std::span<const Shape> Slots::shapes_of(std::span<const Operand> operands) {
  if (operands.size() == 1) return {&shape(operands[0].slot), 1};
  if (operand_shapes_.size() < operands.size()) operand_shapes_.resize(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) operand_shapes_[i] = shape(operands[i].slot);
  return std::span(operand_shapes_).first(operands.size());
}

}  // namespace lowbit::runtime
