// A dynamic quantizer writes `Cast(MatMulInteger(x, w)) * (x_scale * w_scale)`. The fused node
// rounds at the same places, and the DynamicQuantizeLinear stays, to serve all its readers.
//
// With a scale for each row the form is `Cast(MatMulInteger(x, w)) * x_scales * w_scale`. To that
// may be added a side product: a float MatMul of a few channels, gathered before quantization.
#include "graph/function.h"
#include "nodes/matmul/matmul.h"
#include "ops/elementwise/cast.h"
#include "passes/matching.h"
#include "passes/passes.h"

namespace lowbit::passes {
namespace {

// A null scale is 1.
struct Scales {
  Value* data;
  Value* weights;
};

std::optional<Scales> split_factor(Value* factor, const TensorType& sums, int64_t channels) {
  if (!is_channel_vector(factor->type, sums, channels)) return {};
  if (factor->constant) return Scales{nullptr, factor};
  const Node* product = computed_by(factor, Function::multiply);
  for (size_t i = 0; product && i < 2; ++i) {
    if (product->constant(i) && product->input_type(1 - i).size() == 1) {
      return Scales{product->input(1 - i), product->input(i)};
    }
  }
  return factor->type.size() == 1 ? std::optional(Scales{factor, nullptr}) : std::nullopt;
}

// The product with constant integer weights that `real` is a cast of, if nothing else reads either.
std::optional<MatrixOperands> cast_product(const Value* real) {
  const Node* cast = computed_by(real, Function::cast);
  if (!cast || real->type.dtype != DType::f32 || !real->sole_reader()) return {};
  const Value* sums = cast->input(0);
  if (sums->type.dtype != DType::s32 || !sums->sole_reader()) return {};
  const std::optional<MatrixOperands> operands = matrix_operands(sums->producer);
  if (!operands || !operands->weights->constant || !operands->weights->type.has_rank(2) ||
      operands->is_transposed ||
      (operands->weight_zero_point && !operands->weight_zero_point->constant)) {
    return {};
  }
  return operands;
}

std::vector<Value*> product_inputs(const MatrixOperands& operands, Value* data_scale,
                                   Value* weight_scale) {
  std::vector<Value*> inputs(Product::kInputCount);
  inputs[Product::kData] = operands.data;
  inputs[Product::kDataScale] = data_scale;
  inputs[Product::kWeights] = operands.weights;
  inputs[Product::kWeightScale] = weight_scale;
  inputs[Product::kWeightZeroPoint] = operands.weight_zero_point;
  return inputs;
}

bool fuse(Graph& graph, Node& multiply, size_t input) {
  const Value* real = multiply.input(input);
  const std::optional<MatrixOperands> operands = cast_product(real);
  if (!operands) return false;
  const Shape& shape = *operands->weights->type.shape;
  const std::optional<Scales> scales =
      split_factor(multiply.input(1 - input), real->type, shape[1]);
  if (!scales) return false;

  const auto or_else = [&](Value* value, DType type, double fallback) {
    return value ? value : graph.add_constant(ops::filled(type, {}, fallback));
  };
  const Node& sums = *real->producer->input(0)->producer;
  const Encoding data = sums.reads(0);
  const bool is_one_node = sums.origin.name == multiply.origin.name;
  std::vector<Value*> inputs = product_inputs(*operands, or_else(scales->data, DType::f32, 1),
                                              or_else(scales->weights, DType::f32, 1));
  inputs[Product::kDataZeroPoint] = or_else(operands->data_zero_point, data.type, data.zero_point);
  const std::string label = is_one_node ? sums.label : sums.label + "+Cast+Mul";
  Node& fused = graph.insert(multiply, sums.origin,
                             {label, dynamic_matmul_op(ops::InputScale::each_run)}, inputs);
  graph.replace(multiply, fused.output());
  return true;
}

// `Cast(MatMulInteger(levels, weights)) * row_scales * weight_scales`.
struct ScaledRows {
  const Node* sums;
  MatrixOperands operands;
  Value* row_scales;
  Value* weight_scales;

  const Shape& shape() const { return *operands.weights->type.shape; }
};

// Levels and scales that come from one node have the same rows, whatever the free sizes.
bool are_row_scales(const Value* scales, const Value* levels) {
  return is_row_quantize(levels->producer) && scales == &levels->producer->output(1);
}

std::optional<ScaledRows> scaled_rows(const Value* value) {
  for (const auto [by_rows, weight_scales] : operands_of(value, Function::multiply)) {
    for (const auto [real, row_scales] : operands_of(by_rows, Function::multiply)) {
      const std::optional<MatrixOperands> operands = cast_product(real);
      if (!operands || operands->data_zero_point || !are_row_scales(row_scales, operands->data)) {
        continue;
      }
      const ScaledRows found = {real->producer->input(0)->producer, *operands, row_scales,
                                weight_scales};
      if (by_rows->sole_reader() && weight_scales->constant &&
          is_channel_vector(weight_scales->type, real->type, found.shape()[1])) {
        return found;
      }
    }
  }
  return {};
}

// Deeper ones are better off as products of their own.
constexpr int64_t kMostSideDepth = 16;

// Factors for the channels stay a node of their own if the number of channels is not certain.
bool has_rows_of(const Value* value, const Value* source) {
  for (const auto [x, factors] : operands_of(value, Function::multiply)) {
    if (x == source && factors->type.has_rank(1)) return true;
  }
  return value == source;
}

// The MatMul that computes `value`, if that is a side product of `product`; or null.
const Node* side_product(const Value* value, const ScaledRows& product) {
  const Node* side = value->sole_reader() ? computed_by(value, Function::matmul) : nullptr;
  if (!side || gather_axis(side->input(0)->producer) != -1 || !side->constant(1)) return nullptr;
  const Node& gather = *side->input(0)->producer;
  const int64_t depth = gather.input_type(1).size();
  const bool has_same_rows = has_rows_of(product.row_scales->producer->input(0), gather.input(0)) &&
                             gather.input_type(1).has_rank(1);
  const bool fits = depth > 0 && depth <= kMostSideDepth &&
                    side->constant(1)->shape() == Shape{depth, product.shape()[1]};
  return has_same_rows && fits ? side : nullptr;
}

void replace_scaled_rows(Graph& graph, Node& last, const ScaledRows& product, const Node* side) {
  const MatrixOperands& operands = product.operands;
  const std::string label = product.sums->label + (side ? "+Cast+Mul+MatMul" : "+Cast+Mul");
  Node& fused = graph.insert(last, product.sums->origin,
                             {label, dynamic_matmul_op(ops::InputScale::each_row)},
                             product_inputs(operands, product.row_scales, product.weight_scales));
  fused.set_input(Product::kData, operands.data, product.sums->reads(0));
  if (side) {
    fused.set_input(Product::kSideValues, side->input(0));
    fused.set_input(Product::kSideWeights, side->input(1));
  }
  graph.replace(last, fused.output());
}

void fuse_scaled_rows(Graph& graph, Node& multiply) {
  if (function_of(multiply) != Function::multiply) return;
  const Value* result = &multiply.output();
  const std::optional<ScaledRows> product = scaled_rows(result);
  if (!product) return;
  Node* sum = result->sole_reader();
  const bool is_added = sum && sum->op && function_of(*sum) == Function::add;
  const Node* side =
      is_added ? side_product(sum->input(sum->input(0) == result ? 1 : 0), *product) : nullptr;
  replace_scaled_rows(graph, side ? *sum : multiply, *product, side);
}

}  // namespace

void fuse_dynamic_products(Graph& graph) {
  // First, as the scales of a lone row would pass for the one scale of the other form.
  graph.for_each([&](Node& node) { fuse_scaled_rows(graph, node); });
  remove_dead_nodes(graph);
  graph.for_each([&](Node& node) {
    if (function_of(node) == Function::multiply && !fuse(graph, node, 0)) fuse(graph, node, 1);
  });
  remove_dead_nodes(graph);
}

}  // namespace lowbit::passes
