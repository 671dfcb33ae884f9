#include "nodes/half_values.h"

#include "nodes/elementwise/elementwise.h"
#include "ops/elementwise/cast.h"

namespace lowbit::nodes {

Value* HalfValues::unrounded(const Value* value) const {
  const auto found = unrounded_.find(value);
  return found == unrounded_.end() ? nullptr : found->second;
}

Value* HalfValues::widen(const Origin& origin, Value* value) {
  if (!value || !is_half(value->type.dtype)) return value;
  if (Value* result = unrounded(value)) return result;
  Value*& wide = widened_[value];
  if (wide != nullptr) return wide;
  // A scalar is converted at once: shape rules and importers read it before constant folding runs.
  if (value->constant && value->constant->size() == 1) {
    const Tensor& constant = *value->constant;
    wide = graph_.add_constant(ops::filled(DType::f32, constant.shape(), constant.item()));
    wide->was_half = true;
    return wide;
  }
  return wide = &graph_.insert(graph_.end(), origin, cast_op(DType::f32), {value}).output();
}

Value* HalfValues::narrow(const Origin& origin, Value* result, DType type) {
  Value* rounded = &graph_.insert(graph_.end(), origin, cast_op(type), {result}).output();
  unrounded_[rounded] = result;
  return rounded;
}

}  // namespace lowbit::nodes
