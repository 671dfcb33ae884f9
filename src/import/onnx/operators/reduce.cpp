// Reductions, global pools, running totals and rankings.
#include <limits>

#include "import/onnx/operators/operators.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::onnx {
namespace {

using ops::Accumulation;
using ops::BinaryFunction;
using ops::UnaryFunction;

/// Reduces values along the axes that a model's node names.
class Reducer {
 public:
  explicit Reducer(Import& import, int64_t axes_are_input_since = 18)
      : import_(import),
        axes_(import.list_argument("axes", axes_are_input_since, 1)),
        keep_dims_(import.attributes.flag("keepdims", true)),
        no_axes_(import.attributes.flag("noop_with_empty_axes") ? NoAxes::none : NoAxes::all) {}

  Value* operator()(Accumulation accumulation, Value* input, bool must_keep_dims = false) const {
    const bool takes_booleans =
        accumulation == Accumulation::min || accumulation == Accumulation::max;
    if (!takes_booleans || input->type.dtype != DType::boolean) check_numbers(input, "the input");
    return import_.add(reduction_op({accumulation, keep_dims_ || must_keep_dims, no_axes_}),
                       {input, axes_});
  }

 private:
  Import& import_;
  Value* axes_;
  bool keep_dims_;
  NoAxes no_axes_;
};

template <Accumulation Kind>
void import_reduction(Import& import) {
  import.set_output(0, Reducer(import, Kind == Accumulation::sum ? 13 : 18)(Kind, import.input(0)));
}

/// Imports a reduction as `formula(reducer, x)`. With `needs_reals`, integers are taken as f64.
void import_formula(Import& import, bool needs_reals,
                    const std::function<Value*(const Reducer&, Value*)>& formula) {
  Value* input = import.input(0);
  check_numbers(input, "the input");
  const DType type = input->type.dtype;
  Value* x = cast(import, input, needs_reals && !is_float(type) ? DType::f64 : type);
  import.set_output(0, cast(import, formula(Reducer(import), x), type));
}

Value* sum_of_squares(Import& import, const Reducer& reduce, Value* x) {
  return reduce(Accumulation::sum, apply(import, BinaryFunction::multiply, x, x));
}

Value* log_sum(Import& import, const Reducer& reduce, Value* x) {
  return apply(import, {UnaryFunction::log}, reduce(Accumulation::sum, x));
}

// The greatest value is taken out first, so that no exponential overflows. It is made finite, since
// an infinity less itself is NaN.
Value* log_sum_exp(Import& import, const Reducer& reduce, Value* x) {
  const double most = x->type.dtype == DType::f64 ? std::numeric_limits<double>::max()
                                                  : std::numeric_limits<float>::max();
  Value* top = reduce(Accumulation::max, x, true);
  top = apply(import, BinaryFunction::minimum, top, scalar_like(import, x, most));
  top = apply(import, BinaryFunction::maximum, top, scalar_like(import, x, -most));
  Value* terms =
      apply(import, {UnaryFunction::exp}, apply(import, BinaryFunction::subtract, x, top));
  Value* rest = log_sum(import, reduce, terms);
  return apply(import, BinaryFunction::add, rest, reduce(Accumulation::max, top));
}

Value* global_pool(Import& import, Accumulation function, Value* input) {
  check_floats(input, "the input");
  return import.add(reduction_op({function, true, NoAxes::spatial}), {input});
}

void import_reduce_l1(Import& import) {
  import_formula(import, false, [&](const Reducer& reduce, Value* x) {
    return reduce(Accumulation::sum, absolute(import, x));
  });
}

void import_reduce_l2(Import& import) {
  import_formula(import, true, [&](const Reducer& reduce, Value* x) {
    return apply(import, {UnaryFunction::sqrt}, sum_of_squares(import, reduce, x));
  });
}

void import_reduce_sum_square(Import& import) {
  import_formula(import, false, std::bind_front(sum_of_squares, std::ref(import)));
}

void import_reduce_log_sum(Import& import) {
  import_formula(import, true, std::bind_front(log_sum, std::ref(import)));
}

void import_reduce_log_sum_exp(Import& import) {
  import_formula(import, true, std::bind_front(log_sum_exp, std::ref(import)));
}

void import_qlinear_reduce_mean(Import& import) {
  const Reducer reduce(import, std::numeric_limits<int64_t>::max());
  quantize_output(import, reduce(Accumulation::mean, dequantized_input(import, 0)), 3);
}

void import_global_average_pool(Import& import) {
  import.set_output(0, global_pool(import, Accumulation::mean, import.input(0)));
}

void import_global_max_pool(Import& import) {
  import.set_output(0, global_pool(import, Accumulation::max, import.input(0)));
}

void import_qlinear_global_average_pool(Import& import) {
  const bool channels_last = import.attributes.flag("channels_last");
  Value* value = dequantized_input(import, 0);
  if (channels_last) value = to_channels_first(import, value);
  value = global_pool(import, Accumulation::mean, value);
  quantize_output(import, channels_last ? to_channels_last(import, value) : value, 3);
}

template <Accumulation Kind>
void import_running_total(Import& import) {
  import.emit(running_total_op(Kind, import.attributes.flag("exclusive"),
                               import.attributes.flag("reverse")),
              {import.input(0), import.input(1)});
}

void import_log_cum_sum_exp(Import& import) {
  check_floats(import.input(0), "the input");
  Value* axis = list_of(import, {import.attributes.integer("axis", 0)});
  import.emit(running_total_op(ops::Accumulation::log_sum_exp, false, false),
              {import.input(0), axis});
}

void import_top_k(Import& import) {
  Value* k = import.opset() >= 10 ? import.input(1)
                                  : list_of(import, {import.attributes.get<int64_t>("k")});
  import.attributes.ignore("sorted");  // Sorted results serve both settings.
  import.emit(
      top_k_op(import.attributes.integer("axis", -1), import.attributes.flag("largest", true)),
      {import.input(0), k});
}

template <bool SeeksGreatest>
void import_extreme_index(Import& import) {
  Attributes& attributes = import.attributes;
  import.emit(
      extreme_index_op({attributes.integer("axis", 0), SeeksGreatest,
                        attributes.flag("keepdims", true), attributes.flag("select_last_index")}),
      {import.input(0)});
}

void import_unique(Import& import) {
  import.emit(unique_op(import.input(0)->type, import.attributes.find<int64_t>("axis"),
                        import.attributes.flag("sorted", true)),
              {import.input(0)});
}

}  // namespace

std::vector<Operator> reduce_operators() {
  return {
      {"", "ArgMax", import_extreme_index<true>},
      {"", "ArgMin", import_extreme_index<false>},
      {"", "CumProd", import_running_total<Accumulation::product>},
      {"", "CumSum", import_running_total<Accumulation::sum>},
      {"", "GlobalAveragePool", import_global_average_pool},
      {"", "GlobalMaxPool", import_global_max_pool},
      {"", "LogCumSumExp", import_log_cum_sum_exp},
      {"", "ReduceL1", import_reduce_l1},
      {"", "ReduceL2", import_reduce_l2},
      {"", "ReduceLogSum", import_reduce_log_sum},
      {"", "ReduceLogSumExp", import_reduce_log_sum_exp},
      {"", "ReduceMax", import_reduction<Accumulation::max>},
      {"", "ReduceMean", import_reduction<Accumulation::mean>},
      {"", "ReduceMin", import_reduction<Accumulation::min>},
      {"", "ReduceProd", import_reduction<Accumulation::product>},
      {"", "ReduceSum", import_reduction<Accumulation::sum>},
      {"", "ReduceSumSquare", import_reduce_sum_square},
      {"", "TopK", import_top_k},
      {"", "Unique", import_unique, Inputs::combined},
      {kMicrosoft, "QLinearGlobalAveragePool", import_qlinear_global_average_pool},
      {kMicrosoft, "QLinearReduceMean", import_qlinear_reduce_mean},
  };
}

}  // namespace lowbit::onnx
