// Operators that reshape, join, cut or repeat tensors, or make them from a few numbers.
#include <algorithm>

#include "builder/terms.h"
#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

void set_view(Operation& op, Value* view) { op.set(op.views().simplified(op, view)); }

Value* reshape_target(Operation& op) {
  if (!op.has_input(1) || op.rank(1) != 1) {
    Ints shape = op.options.integers(0);
    if (shape == Ints{0}) shape.clear();  // How early converters wrote a scalar's.
    return list_of(op, shape);
  }
  Value* computed = op.list(1);
  // With one free size the declared shape says the same, and keeps the others known.
  const Shape& declared = op.output_info().signature;
  const bool is_told = !computed->constant && computed->type.size() == std::ssize(declared) &&
                       std::ranges::count(declared, kUnknown) == 1 &&
                       std::ranges::count(declared, 0) == 0;
  return is_told ? list_of(op, declared) : computed;
}

void import_reshape(Operation& op) {
  set_view(op, op.add(reshape_op(/*allow_zero=*/true), {op.stored(0), reshape_target(op)}));
}

void import_squeeze(Operation& op) {
  Ints axes = op.options.integers(0);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  set_view(op, squeeze(op, op.stored(0), axes));
}

void import_expand_dims(Operation& op) {
  set_view(op, op.add(unsqueeze_op(), {op.stored(0), op.list(1)}));
}

void import_transpose(Operation& op) {
  const Ints order = op.integers(1);
  op.set(transpose(op, op.stored(0),
                   normalize_order(AxisOrder(order.begin(), order.end()), order.size())));
}

// Inputs whose scales differ from the output's are requantized.
void join(Operation& op, int64_t axis, bool adds_axis) {
  bool is_copy = true;
  for (size_t i = 0; i < op.input_count(); ++i) {
    is_copy &= op.input_info(i).encoding() == op.output_info().encoding();
  }
  is_copy |= !op.output_info().quantization;
  std::vector<Value*> parts;
  for (size_t i = 0; i < op.input_count(); ++i) {
    Value* part = is_copy || !op.input_info(i).quantization ? op.stored(i) : op.real(i);
    parts.push_back(adds_axis ? unsqueeze(op, part, {axis}) : part);
  }
  Value* joined = concat(op, parts, axis);
  joined->type.dtype == op.output_info().type ? op.set(joined) : op.set_real(joined);
}

void import_concatenation(Operation& op) {
  enum { kAxis, kActivation };
  if (op.options.flag(kActivation)) fail(ErrorCode::unsupported, "it cannot have an activation");
  join(op, op.options.integer(kAxis), false);
}

void import_pack(Operation& op) {
  constexpr int kAxis = 1;
  join(op, op.options.integer(kAxis), true);
}

std::vector<Value*> parts_of(Operation& op, Value* x, int64_t axis, Value* lengths = nullptr) {
  require(op.output_count() > 0, "it has no outputs");
  return split(op, x, lengths, {axis, op.output_count(), /*may_be_uneven=*/false});
}

void set_parts(Operation& op, const std::vector<Value*>& parts) {
  for (size_t i = 0; i < parts.size(); ++i) op.set(parts[i], i);
}

void import_unpack(Operation& op) {
  constexpr int kAxis = 1;
  const int64_t axis = op.options.integer(kAxis);
  std::vector<Value*> parts = parts_of(op, op.stored(0), axis);
  for (Value*& part : parts) part = squeeze(op, part, {axis});
  set_parts(op, parts);
}

void import_split(Operation& op) { set_parts(op, parts_of(op, op.stored(1), op.integer(0))); }

// A length of -1 takes what is left.
void import_split_v(Operation& op) {
  Value* x = op.stored(0);
  const int64_t axis = op.integer(2);
  Value* lengths = op.list(1);
  if (!lengths->constant || std::ranges::count(integers_of(&*lengths->constant), -1) > 0) {
    Value* listed =
        with_number(op, BinaryFunction::add, reduce(op, ops::Accumulation::sum, lengths, {0}), 1);
    lengths = settled(where(op, with_number(op, BinaryFunction::equal, lengths, -1),
                            minus(op, size_of(op, x, axis), listed), lengths));
  }
  set_parts(op, parts_of(op, x, axis, lengths));
}

void import_tile(Operation& op) { op.set(op.add(tile_op(), {op.stored(0), op.list(1)})); }
void import_broadcast_to(Operation& op) { op.set(expand(op, op.stored(0), op.list(1))); }
void import_fill(Operation& op) { op.set(expand(op, op.stored(1), op.list(0))); }

void set_sizes(Operation& op, Value* sizes) { op.set(cast(op, sizes, op.output_info().type)); }

void import_shape(Operation& op) { set_sizes(op, op.add(shape_op(), {op.packed(0)})); }

void import_rank(Operation& op) {
  set_sizes(op, op.add(size_op(), {op.add(shape_op(), {op.packed(0)})}));
}

// Only the shape of the broadcast tensor is read, so it is never made.
void import_broadcast_args(Operation& op) {
  Value* broadcast = expand(op, zeros(op, DType::u8, op.list(0)), op.list(1));
  set_sizes(op, op.add(shape_op(), {broadcast}));
}

void import_zeros_like(Operation& op) {
  Value* x = op.real(0);
  op.set_real(zeros(op, x->type.dtype, op.add(shape_op(), {x})));
}

void import_range(Operation& op) {
  check_type(op.stored(0), {DType::f32, DType::s32, DType::s64}, "the start");
  check_same_type(op.stored(0), op.stored(1), "the limit");
  check_same_type(op.stored(0), op.stored(2), "the step");
  op.set(settled(op.add(range_op(), {op.stored(0), op.stored(1), op.stored(2)})));
}

}  // namespace

std::vector<Operator> shape_operators() {
  using enum Complex;
  return {
      {"BROADCAST_ARGS", import_broadcast_args},
      {"BROADCAST_TO", import_broadcast_to, each_part},
      {"CONCATENATION", import_concatenation},
      {"EXPAND_DIMS", import_expand_dims, each_part},
      {"FILL", import_fill},
      {"PACK", import_pack},
      {"RANGE", import_range},
      {"RANK", import_rank, taken},
      {"RESHAPE", import_reshape, each_part},
      {"SHAPE", import_shape, taken},
      {"SPLIT", import_split},
      {"SPLIT_V", import_split_v},
      {"SQUEEZE", import_squeeze, each_part},
      {"TILE", import_tile},
      {"TRANSPOSE", import_transpose, each_part},
      {"UNPACK", import_unpack},
      {"ZEROS_LIKE", import_zeros_like},
  };
}

}  // namespace lowbit::tflite
