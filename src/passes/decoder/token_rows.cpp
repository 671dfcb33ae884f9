#include "passes/decoder/token_rows.h"

#include <algorithm>

#include "graph/line_wise.h"
#include "nodes/matmul/matmul.h"
#include "passes/matching.h"

namespace lowbit::passes {
namespace {

// Each element is the number of its token, counted from the first or, if it `falls`, the last.
Tensor token_numbers(const Trials& trials, const Value* value, bool falls) {
  const TokenAxis tokens = token_axis(trials, value);
  const Shape& shape = trials.prompt().shape(value);
  const int64_t run = tokens.rows * element_count(std::span(shape).subspan(tokens.axis + 1));
  const int64_t count = trials.prompt().length.tokens;
  return tabulated(value->type.dtype, shape, [&](int64_t i) {
    return falls ? count - 1 - i / run % count : i / run % count;
  });
}

bool moves_within_tokens(const Trials& trials, const Node& node,
                         const std::vector<bool>& has_tokens, bool falls) {
  if (!has_tokens[0]) return gather_axis(&node).has_value();  // A look-up in a table.
  std::vector<Tensor> numbers;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (has_tokens[i] != (i < node.trait<MovesData>()->moved_inputs(node))) return false;
    if (has_tokens[i]) numbers.push_back(token_numbers(trials, node.input(i), falls));
  }
  return are_identical(trials.prompt().replay(node, numbers),
                       token_numbers(trials, &node.output(), falls));
}

// How many of the first input's last axes it mixes, if the operator is known to mix no others.
std::optional<size_t> mixed_last_axes(const Node& node, size_t rank) {
  if (const auto* lines = node.trait<LineWise>()) return lines->mixed_axes(rank);
  const bool has_blocks = node.trait<Product>() && is_float(node.input_type(0).dtype) &&
                          node.input(Product::kWeightScale);
  if (has_blocks || matrix_operands(&node)) return 1;
  const std::optional<Ints> axes = axes_of(&node.output(), Function::softmax);
  return axes ? std::optional(static_cast<size_t>(-axes->front())) : std::nullopt;
}

bool is_token_wise(const Trials& trials, const Node& node, const std::vector<bool>& has_tokens) {
  if (node.trait<MovesData>()) {
    // In both orders, since a maximum hides the lower numbers.
    return moves_within_tokens(trials, node, has_tokens, false) &&
           moves_within_tokens(trials, node, has_tokens, true);
  }
  if (is_quantize(&node) || is_dequantize(&node)) return node.input_type(1).size() == 1;
  const Function function = function_of(node);
  // A reduction along the tokens would have left the result without their axis.
  if (node.trait<Elementwise>() || function == Function::cast || function == Function::mean ||
      function == Function::sum || function == Function::max) {
    return true;
  }
  const size_t rank = trials.prompt().shape(node.input(0)).size();
  const std::optional<size_t> mixed = mixed_last_axes(node, rank);
  return mixed && (!has_tokens[0] || token_axis(trials, node.input(0)).axis + *mixed < rank);
}

}  // namespace

TokenAxis token_axis(const Trials& trials, const Value* value) {
  const Shape& single = trials.token().shape(value);
  const Shape& several = trials.prompt().shape(value);
  const auto axis =
      static_cast<size_t>(std::ranges::mismatch(single, several).in1 - single.begin());
  const auto grows = [&](const Trial& trial) {
    Shape expected = single;
    expected[axis] = checked_mul(single[axis], trial.length.tokens);
    return trial.shape(value) == expected;
  };
  if (axis == single.size() || !std::ranges::all_of(trials.all(), grows)) {
    fail(ErrorCode::unsupported, "a value has shape ", single, " for one token and ", several,
         " for three, but needs one axis for the new tokens");
  }
  TokenAxis found = {axis, single[axis], single};
  found.shape[axis] = kUnknown;
  return found;
}

void check_token_wise(const Trials& trials, const Node& node, const std::vector<bool>& has_tokens) {
  if (!is_token_wise(trials, node, has_tokens)) {
    fail(ErrorCode::unsupported, "it may combine different tokens, which only attention can");
  }
  for (const Value* output : node.outputs()) token_axis(trials, output);
}

bool only_reshapes(const Trials& trials, const Node& node) {
  const auto* moves = node.trait<MovesData>();
  if (!moves || moves->moved_inputs(node) != 1 || !moves->keeps_every_element() ||
      transpose_order(&node)) {
    return false;
  }
  for (size_t i = 1; i < node.input_count(); ++i) {
    if (node.input(i) && node.op->need(node, i) != Need::value) return false;
  }
  const Binder binder = node.op->prepare(node, trials.prompt().values(node));
  return binder({&trials.prompt().shape(node.input(0)), 1}).is_view;
}

}  // namespace lowbit::passes
