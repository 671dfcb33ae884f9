#include "builder/terms.h"

#include <numbers>

#include "graph/folding.h"

namespace lowbit::terms {

Value* settled(Value* value) {
  fold_early(*value);
  return value;
}

Value* plus(Builder& g, Value* a, Value* b) { return apply(g, BinaryFunction::add, a, b); }
Value* minus(Builder& g, Value* a, Value* b) { return apply(g, BinaryFunction::subtract, a, b); }
Value* times(Builder& g, Value* a, Value* b) { return apply(g, BinaryFunction::multiply, a, b); }
Value* over(Builder& g, Value* a, Value* b) { return apply(g, BinaryFunction::divide, a, b); }
Value* is_below(Builder& g, Value* a, Value* b) { return apply(g, BinaryFunction::less, a, b); }

Value* with_number(Builder& g, BinaryFunction function, Value* a, double b) {
  return apply(g, function, a, scalar_like(g, a, b));
}

Value* angle_of(Builder& g, Value* y, Value* x) {
  using enum BinaryFunction;
  // The reciprocal tells -0 from +0.
  const auto has_sign = [&](Value* value) {
    Value* inverse = apply(g, {UnaryFunction::reciprocal}, value);
    return with_number(g, less, plus(g, value, inverse), 0);
  };
  Value* slope = where(g, with_number(g, equal, y, 0), scalar_like(g, y, 0), over(g, y, x));
  Value* acute = apply(g, {UnaryFunction::atan}, absolute(g, slope));
  Value* size = where(g, has_sign(x), minus(g, scalar_like(g, x, std::numbers::pi), acute), acute);
  return where(g, has_sign(y), negated(g, size), size);
}

Value* reshape(Builder& g, Value* x, const Ints& shape) {
  return g.add(reshape_op(), {x, list_of(g, shape)});
}

Value* unsqueeze(Builder& g, Value* x, const Ints& axes) {
  return g.add(unsqueeze_op(), {x, list_of(g, axes)});
}

Value* squeeze(Builder& g, Value* x, const Ints& axes) {
  return g.add(squeeze_op(), {x, list_of(g, axes)});
}

Value* transpose(Builder& g, Value* x, const AxisOrder& order) {
  return g.add(transpose_op(order), {x});
}

Value* concat(Builder& g, const std::vector<Value*>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  return parts.size() == 1 ? parts[0] : g.add(concat_op(axis), parts);
}

Value* slice(Builder& g, Value* x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return g.add(slice_op(),
               {x, list_of(g, {start}), list_of(g, {end}), list_of(g, {axis}), list_of(g, {step})});
}

Value* expand(Builder& g, Value* x, Value* shape) {
  return g.add(expand_op(), {x, settled(shape)});
}

Value* zeros(Builder& g, DType type, Value* shape) {
  return g.add(fill_op(ops::filled(type, {}, 0)), {settled(shape)});
}

Value* counting(Builder& g, Value* count) {
  return g.add(range_op(), {scalar_like(g, count, 0), count, scalar_like(g, count, 1)});
}

Value* reduce(Builder& g, ops::Accumulation function, Value* x, const Ints& axes) {
  return g.add(reduction_op({function, true, NoAxes::none}), {x, list_of(g, axes)});
}

Value* size_of(Builder& g, Value* x, int64_t axis) {
  const int64_t size = x->type.dimension(axis);
  if (size != kUnknown) return list_of(g, {size});
  return g.add(shape_op(axis, axis == -1 ? INT64_MAX : axis + 1), {x});
}

Value* reshape_to_sizes(Builder& g, Value* x, const std::vector<Value*>& sizes) {
  Ints shape;
  for (Value* size : sizes) {
    shape.push_back(settled(size)->constant ? *size->constant->data<int64_t>() : kUnknown);
  }
  const bool is_told = std::ranges::count(shape, kUnknown) <= 1;
  return g.add(reshape_op(true), {x, is_told ? list_of(g, shape) : concat(g, sizes, 0)});
}

}  // namespace lowbit::terms
