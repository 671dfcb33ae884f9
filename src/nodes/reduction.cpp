// The reductions and the global pools.
#include "nodes/reduction.h"

#include <algorithm>
#include <limits>

#include "graph/function.h"
#include "nodes/binary.h"
#include "nodes/cast.h"
#include "nodes/checks.h"
#include "nodes/pairwise.h"
#include "nodes/quantize.h"
#include "nodes/transpose.h"
#include "nodes/unary.h"
#include "ops/fallback/reduction.h"
#include "ops/reduce/reduction.h"

namespace lowbit::nodes {
namespace {

using ops::Accumulation;
using ops::BinaryFunction;
using ops::UnaryFunction;

/// What an empty list of axes stands for.
enum class NoAxes : uint8_t { all, none, spatial };

/// Absent if only a plain loop computes it.
std::optional<Reduce> kernel_function(Accumulation accumulation, const Node& node) {
  const DType type = node.reads(0).type;
  const bool has_sums = ops::is_vector_float(type) || node.input_encoding(0);
  if (!has_sums && !is_8_bit(type)) return {};
  if (accumulation == Accumulation::min || accumulation == Accumulation::max)
    return accumulation == Accumulation::min ? Reduce::min : Reduce::max;
  if (!has_sums || accumulation == Accumulation::product) return {};
  return accumulation == Accumulation::sum ? Reduce::sum : Reduce::mean;
}

class Reduction final : public ParameterizedOp,
                        public AnyLayout,
                        public HasIntegerForm,
                        public Computes,
                        public WorksAlongAxes {
 public:
  Reduction(Accumulation function, bool keep_dims, NoAxes no_axes)
      : function_(function), keep_dims_(keep_dims), no_axes_(no_axes) {}

  std::vector<TensorType> infer(const Node& node) const override {
    const TensorType& type = node.input_type(0);
    if (!type.shape) return {type};
    const size_t rank = type.shape->size();
    if (!constant_values(node)) {
      return {{type.dtype, keep_dims_ ? std::optional(Shape(rank, kUnknown)) : std::nullopt}};
    }
    const std::vector<bool> reduced = axis_mask(axes_of(integers_of(node.constant(1)), rank), rank);
    return {{type.dtype, reduced_shape(*type.shape, reduced, keep_dims_)}};
  }

  std::optional<AxisOrder> adopt_layout(const Node& node, const AxisOrder& order) override {
    if (layout_ || !constant_values(node)) return {};
    layout_ = order;
    if (keep_dims_) return order;
    return order_without(order, axes_of(integers_of(node.constant(1)), order.size()));
  }

  // With no axes to reduce it would have to requantize.
  bool adopt_integers(Graph& /*graph*/, Node& node) override {
    if (function_ == Accumulation::product) return false;
    return no_axes_ != NoAxes::none || (node.constant(1) && node.constant(1)->size() > 0);
  }

  Function function(const Node& /*node*/) const override {
    if (function_ == Accumulation::sum) return Function::sum;
    if (function_ == Accumulation::max) return Function::max;
    return function_ == Accumulation::mean ? Function::mean : Function::other;
  }

  std::optional<Ints> axes(const Node& node) const override {
    const std::optional<Shape>& shape = node.input_type(0).shape;
    if (!keep_dims_ || !constant_values(node)) return {};
    Ints axes = integers_of(node.constant(1));
    if (shape) axes = axes_of(axes, shape->size());
    std::sort(axes.begin(), axes.end());
    if (axes.empty() || (!shape && axes.back() >= 0)) return {};
    for (int64_t& axis : axes) axis = axis_from_end(axis, shape ? shape->size() : kMaxRank);
    std::sort(axes.begin(), axes.end());
    return axes;
  }

  Binder prepare(const Node& node, const Values& values) const override {
    return [this, listed = integers_of(values[1]), input = node.reads(0), output = node.writes(),
            function = kernel_function(function_, node)](std::span<const Shape> shapes) {
      if (listed.empty() && no_axes_ == NoAxes::none) return view_binding(shapes[0]);
      const Ints axes = axes_of(listed, shapes[0].size());
      if (function) {
        const ReductionOptions options{axes, keep_dims_, input, output};
        return Binding{owning_step(ops::prepare_reduction(*function, options), shapes)};
      }
      const std::vector<bool> reduced = axis_mask(axes, shapes[0].size());
      Binding binding{
          owning_step(ops::prepare_fallback_reduction(function_, input.type, reduced), shapes)};
      binding.step.output_shape = reduced_shape(shapes[0], reduced, keep_dims_);
      return binding;
    };
  }

 private:
  Ints axes_of(Ints axes, size_t rank) const {
    if (axes.empty() && no_axes_ != NoAxes::none) {
      const int64_t first = no_axes_ == NoAxes::spatial ? 2 : 0;
      require(first == 0 || rank > 2, "the input has rank ", rank, ", and so no spatial axes");
      for (int64_t axis = first; axis < static_cast<int64_t>(rank); ++axis) axes.push_back(axis);
    }
    for (int64_t& axis : axes) axis = layout_ ? moved_axis(axis, *layout_) : axis;
    return axes;
  }

  Accumulation function_;
  bool keep_dims_;
  NoAxes no_axes_;
  std::optional<AxisOrder> layout_;
};

/// Reduces values along the axes that a model's node names.
class Reducer {
 public:
  explicit Reducer(Import& import, int64_t axes_are_input_since = 18)
      : import_(import),
        axes_(list_argument(import, "axes", axes_are_input_since, 1)),
        keep_dims_(import.attributes.flag("keepdims", true)),
        no_axes_(import.attributes.flag("noop_with_empty_axes") ? NoAxes::none : NoAxes::all) {}

  Value* operator()(Accumulation accumulation, Value* input, bool must_keep_dims = false) const {
    const bool takes_booleans =
        accumulation == Accumulation::min || accumulation == Accumulation::max;
    if (!takes_booleans || input->type.dtype != DType::boolean) check_numbers(input, "the input");
    return import_.add(
        import_.make<Reduction>(accumulation, keep_dims_ || must_keep_dims, no_axes_),
        {input, axes_});
  }

 private:
  Import& import_;
  Value* axes_;
  bool keep_dims_;
  NoAxes no_axes_;
};

void import_reduction(Import& import, Accumulation accumulation) {
  import.set_output(0, Reducer(import, accumulation == Accumulation::sum ? 13 : 18)(
                           accumulation, import.input(0)));
}

/// Imports a reduction as `formula(reducer, x)`. With `needs_reals`, integers are taken as f64.
void import_formula(Import& import, bool needs_reals,
                    const std::function<Value*(const Reducer&, Value*)>& formula) {
  Value* input = import.input(0);
  check_numbers(input, "the input");
  const DType type = input->type.dtype;
  Value* x = cast(import, input, needs_reals && !is_float(type) ? DType::f64 : computed_as(type));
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
  top = apply(import, ops::PairFunction::minimum, top, scalar_like(import, x, most));
  top = apply(import, ops::PairFunction::maximum, top, scalar_like(import, x, -most));
  Value* terms =
      apply(import, {UnaryFunction::exp}, apply(import, BinaryFunction::subtract, x, top));
  Value* rest = log_sum(import, reduce, terms);
  return apply(import, BinaryFunction::add, rest, reduce(Accumulation::max, top));
}

Value* global_pool(Import& import, Accumulation function, Value* input) {
  check_floats(input, "the input");
  return import.add(import.make<Reduction>(function, true, NoAxes::spatial), {input});
}

}  // namespace

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keep_dims) {
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return shape;
}

AxisOrder order_without(const AxisOrder& order, const Ints& dropped) {
  AxisOrder rest;
  for (const int axis : order) {
    if (std::find(dropped.begin(), dropped.end(), axis) != dropped.end()) continue;
    const auto is_before = [axis](int64_t other) { return other < axis; };
    rest.push_back(axis -
                   static_cast<int>(std::count_if(dropped.begin(), dropped.end(), is_before)));
  }
  return rest;
}

void import_reduce_sum(Import& import) { import_reduction(import, Accumulation::sum); }
void import_reduce_mean(Import& import) { import_reduction(import, Accumulation::mean); }
void import_reduce_min(Import& import) { import_reduction(import, Accumulation::min); }
void import_reduce_max(Import& import) { import_reduction(import, Accumulation::max); }
void import_reduce_prod(Import& import) { import_reduction(import, Accumulation::product); }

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

}  // namespace lowbit::nodes
