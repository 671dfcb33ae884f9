// Operators that work along axes.
#include "builder/terms.h"
#include "import/tflite/operators/operators.h"

namespace lowbit::tflite {
namespace {

using ops::Accumulation;

// An axis may be listed twice. Where the shape is known, floats are reduced in the form that passes
// look for: without the axes of size 1, and keeping the others until a reshape drops them.
Value* reduced(Operation& op, Accumulation accumulation, Value* x) {
  check_numbers(x, "the input");
  const bool keeps_axes = op.options.flag(0);
  Value* listed = op.list(1);
  if (!listed->constant || !x->type.shape) {
    return op.add(reduction_op({accumulation, keeps_axes, NoAxes::none}), {x, listed});
  }
  const Shape shape = *x->type.shape;
  if (shape.empty()) return x;
  std::vector<bool> is_listed(shape.size());
  for (const int64_t axis : op.integers(1)) is_listed[normalize_axis(axis, shape.size())] = true;
  const bool is_for_passes = has_known_shape(x) && !op.output_info().quantization;
  Ints axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_listed[axis] && (!is_for_passes || shape[axis] != 1))
      axes.push_back(static_cast<int64_t>(axis));
  }
  if (!is_for_passes) {
    return op.add(reduction_op({accumulation, keeps_axes, NoAxes::none}), {x, list_of(op, axes)});
  }
  return op.views().reshaped(op, reduce(op, accumulation, x, axes),
                             reduced_shape(shape, is_listed, keeps_axes));
}

template <Accumulation How>
void import_reduction(Operation& op) {
  op.set_real(reduced(op, How, op.real(0)));
}

// False is less than true, and no booleans at all give the least or the greatest byte.
template <Accumulation How>
void import_logical_reduction(Operation& op) {
  check_type(op.stored(0), {DType::boolean}, "the input");
  op.set(cast(op, reduced(op, How, cast(op, op.stored(0), DType::u8)), DType::boolean));
}

void import_cumsum(Operation& op) {
  enum { kIsExclusive, kIsReversed };
  check_numbers(op.real(0), "the input");
  NewOp totals = running_total_op(Accumulation::sum, op.options.flag(kIsExclusive),
                                  op.options.flag(kIsReversed));
  op.set_real(op.add(std::move(totals), {op.real(0), op.indices(1)}));
}

template <bool SeeksGreatest>
void import_extreme_index(Operation& op) {
  Value* x = op.stored(0);
  if (x->type.dtype == DType::boolean) x = cast(op, x, DType::u8);
  Value* indices = op.add(extreme_index_op({op.integer(1), SeeksGreatest, false, false}), {x});
  op.set(cast(op, indices, op.output_info().type));
}

void import_top_k(Operation& op) {
  const Node& ranking = op.add_node(top_k_op(-1, true), {op.stored(0), op.list(1)});
  op.set(&ranking.output(0), 0);
  op.set(cast(op, &ranking.output(1), op.output_info(1).type), 1);
}

template <bool TakesLog>
void import_softmax(Operation& op) {
  const float beta = TakesLog ? 1 : op.options.number<float>(0);
  Value* given = op.floats(0);
  Value* x = op.views().source(given);
  if (x->type.dimension(-1) != given->type.dimension(-1)) x = given;
  Value* scores = beta == 1 ? x : with_number(op, BinaryFunction::multiply, x, beta);
  Value* result = op.add(softmax_op({-1}, TakesLog), {scores});
  op.set_real(x == given ? result : op.views().reshaped(op, result, *given->type.shape));
}

void import_l2_normalization(Operation& op) {
  constexpr double kLeastNorm = 1e-6;
  Value* x = op.floats(0);
  Value* norm =
      apply(op, {UnaryFunction::sqrt}, reduce(op, Accumulation::sum, times(op, x, x), {-1}));
  op.set_real(
      op.activated(over(op, x, with_number(op, BinaryFunction::maximum, norm, kLeastNorm)), 0));
}

}  // namespace

std::vector<Operator> reduce_operators() {
  return {
      {"ARG_MAX", import_extreme_index<true>},
      {"ARG_MIN", import_extreme_index<false>},
      {"CUMSUM", import_cumsum},
      {"L2_NORMALIZATION", import_l2_normalization},
      {"LOG_SOFTMAX", import_softmax<true>},
      {"MEAN", import_reduction<Accumulation::mean>},
      {"REDUCE_ALL", import_logical_reduction<Accumulation::min>},
      {"REDUCE_ANY", import_logical_reduction<Accumulation::max>},
      {"REDUCE_MAX", import_reduction<Accumulation::max>},
      {"REDUCE_MIN", import_reduction<Accumulation::min>},
      {"REDUCE_PROD", import_reduction<Accumulation::product>},
      {"SOFTMAX", import_softmax<false>},
      {"SUM", import_reduction<Accumulation::sum>},
      {"TOPK_V2", import_top_k},
  };
}

}  // namespace lowbit::tflite
