// Replaces what looks up rows of a table and reduces them by one node, which keeps no row.
#include <algorithm>
#include <limits>

#include "graph/function.h"
#include "nodes/copy/copy.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/reduce/reduce.h"
#include "nodes/sequence/sequence.h"
#include "passes/bags/bag_forms.h"

namespace lowbit::passes {
namespace {

// The inputs from `first` on of the node that computes `place` are what `read` takes.
bool take_quantized(Place place, size_t first, MatrixReader read, BagForm& bag) {
  for (size_t i = 0; i < 3; ++i) {
    const Place part = bag.inputs[kBagTable + i] = place.input(first + i);
    if ((part.value || i < 2) && !part.constant()) return false;
  }
  const Tensor& levels = *bag.inputs[kBagTable].constant();
  const DType type = levels.dtype();
  if (levels.rank() != 2 || levels.size() == 0 || type == DType::f4e2m1 ||
      !(is_8_bit(type) || is_sub_byte(type))) {
    return false;
  }
  const ops::QuantizedMatrix matrix =
      read(levels, *bag.inputs[kBagScales].constant(), bag.inputs[kBagZeroPoints].constant());
  bag.columns = matrix.columns;
  bag.read = std::move(read);
  // With a scale for each column, the parameters would be larger than floats.
  return matrix.tile_columns > 1;
}

// Gathered levels, less one zero point, times the gathered scales of their rows.
bool match_scaled_rows(Place rows, BagForm& bag) {
  Matcher form;
  if (!form.match("Mul(?values,Gather(?scales,?indices))", rows)) return false;
  const Place values = form["values"];
  if (!is_dequantize(values.producer()) || values.input(1).number() != 1 ||
      !form.match("Gather(?levels,?indices)", values.input(0))) {
    return false;
  }
  const Tensor* levels = form["levels"].constant();
  const Tensor* scales = form["scales"].constant();
  const std::optional<double> zero_point = values.input(2).value ? values.input(2).number() : 0;
  if (!levels || !scales || !zero_point || !is_8_bit(levels->dtype()) || levels->rank() != 2 ||
      scales->shape() != Shape{levels->shape()[0], 1}) {
    return false;
  }
  bag.inputs[kBagIndices] = form["indices"];
  bag.inputs[kBagTable] = form["levels"];
  bag.inputs[kBagScales] = form["scales"];
  bag.inputs[kBagZeroPoints] = {};
  bag.columns = levels->shape()[1];
  bag.read = [zero = static_cast<int32_t>(*zero_point)](const Tensor& table, const Tensor& factors,
                                                        const Tensor*) {
    return ops::QuantizedMatrix{table, table.shape()[1], 1, table.shape()[1], factors, {}, zero};
  };
  return bag.columns > 0;
}

bool match_quantized_rows(Place rows, BagForm& bag) {
  if (match_scaled_rows(rows, bag)) return true;
  if (const MatrixReader* read = gathered_matrix(rows.producer())) {
    bag.inputs[kBagIndices] = rows.input(0);
    return take_quantized(rows, 1, *read, bag);
  }
  return false;
}

// A sum or a mean along the last axis of the indices.
bool match_reduced_rows(Matcher& /*matcher*/, Place result, BagForm& bag) {
  const std::optional<ReductionForm> form = reduction_form(result.producer());
  if (!form || result.value->type.dtype != DType::f32) return false;
  const bool is_mean = form->function == ops::Accumulation::mean;
  if (!is_mean && form->function != ops::Accumulation::sum) return false;
  const Place rows = result.input(0);
  if (!rows.value->sole_reader() || !result.producer()->input(0)->sole_reader() ||
      !match_look_up(rows, false, bag)) {
    return false;
  }
  bag.spec.mode = is_mean ? ops::BagMode::mean : ops::BagMode::sum;
  if (is_mean) bag.spec.if_empty = std::numeric_limits<float>::quiet_NaN();
  const std::optional<Shape>& indices = bag.inputs[kBagIndices].value->type.shape;
  const std::optional<double> axis = result.input(1).number();
  return indices && !indices->empty() &&
         (axis == -2 || axis == static_cast<double>(indices->size() - 1));
}

bool match_bag(Matcher& matcher, Node& node, BagForm& bag) {
  const auto match = node.label == "Loop"    ? match_stacking_loop
                     : reduction_form(&node) ? match_reduced_rows
                                             : match_collecting_loop;
  try {
    if (node.outputs().empty() || !match(matcher, {&node.output()}, bag)) return false;
  } catch (const Error& error) {
    // A node that cannot work is reported when it is prepared, and in a body only if that runs.
    if (error.code() != ErrorCode::invalid_argument) throw;
    return false;
  }
  return std::ranges::all_of(bag.inputs, [](const Place& place) {
    return !place.value || !place.scope || place.value->constant;
  });
}

void replace_by_bag(Graph& graph, Node& last, const BagForm& bag) {
  const auto add = [&](NewOp op, const std::vector<Value*>& inputs) {
    return &graph.insert(last, last.origin, std::move(op), inputs).output();
  };
  const auto as_type = [&](Value* value, DType type) {
    return !value || value->type.dtype == type ? value : add(named("Cast", cast_op(type)), {value});
  };
  std::vector<Value*> inputs;
  inputs.reserve(bag.inputs.size());
  for (const Place& place : bag.inputs) {
    inputs.push_back(place.value && place.scope ? graph.add_constant(*place.value->constant)
                                                : place.value);
  }
  inputs[kBagWeights] = as_type(inputs[kBagWeights], DType::f32);
  Value* result = add(embedding_bag_op(bag.spec, bag.columns, bag.read), inputs);
  if (const auto form = reduction_form(&last); form && form->keep_dims) {
    result = add(unsqueeze_op(), {result, graph.add_constant(ops::vector_tensor(Ints{-2}))});
  }
  graph.replace(last, *as_type(result, last.output().type.dtype));
}

}  // namespace

bool match_look_up(Place rows, bool may_skip_rounding, BagForm& bag) {
  const auto unrounded = [&](Place place) {
    const bool skips = may_skip_rounding && computed_by(place.value, Function::cast) &&
                       place.value->type.dtype == DType::f16;
    return skips ? place.input(0) : place;
  };
  if (match_quantized_rows(unrounded(rows), bag)) return true;
  if (gather_axis(rows.producer()) != 0) return false;
  bag.inputs[kBagIndices] = rows.input(1);
  const Place table = rows.input(0);
  if (const Place reals = unrounded(table); is_dequantize(reals.producer())) {
    return (may_skip_rounding || reals.value->type.dtype == DType::f32) &&
           take_quantized(reals, 0, dequantize_reader(spread_of(*reals.producer()), false), bag);
  }
  bag.inputs[kBagTable] = table;
  bag.inputs[kBagScales] = bag.inputs[kBagZeroPoints] = {};
  bag.read = {};
  const TensorType& type = table.value->type;
  bag.columns = type.dimension(1);
  // Tables that are computed from constants are left to the passes that keep them packed.
  const bool is_packed = table.producer() && (dequantized_format(*table.producer()) ||
                                              function_of(*table.producer()) == Function::cast);
  return ops::is_vector_float(type.dtype) && type.has_rank(2) && bag.columns > 0 && !is_packed;
}

void recognize_embedding_bags(Graph& graph) {
  bool has_found = false;
  graph.for_each([&](Node& node) {
    if (node.label != "Loop" && !reduction_form(&node) && !joins_first_axis(&node)) return;
    Matcher matcher;
    BagForm bag;
    if (!match_bag(matcher, node, bag)) return;
    replace_by_bag(graph, node, bag);
    has_found = true;
  });
  if (has_found) remove_dead_nodes(graph, Dead::all);
}

}  // namespace lowbit::passes
