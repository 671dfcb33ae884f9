#include "nodes/storage_types.h"

#include <algorithm>
#include <bitset>

#include "nodes/cast.h"
#include "tensor/packed.h"

namespace lowbit::nodes {
namespace {

/// Names between spaces.
using Operators = std::string_view;

/// They take every type as it is stored, or widen it themselves.
constexpr Operators kUntouched =
    " BitCast Cast CastLike DequantizeLinear DynamicQuantizeLinear EyeLike Identity If Loop"
    " QuantizeLinear ";

/// They take every type as it is stored, but do not round an f32 result.
constexpr Operators kViews = " Dropout Flatten OneHot Reshape Shape Size Squeeze Unsqueeze ";

/// They copy elements of whole bytes, and do not round an f32 result.
constexpr Operators kMovers =
    " CenterCropPad Compress Concat DepthToSpace Expand Gather GatherElements GatherND Pad"
    " ReverseSequence Slice SpaceToDepth Split TensorScatter Tile Transpose Trilu Where ";

/// They copy elements of whole bytes, and may also compute.
constexpr Operators kScatters = " Scatter ScatterElements ScatterND ";

/// Their inputs may be of several float types.
constexpr Operators kMixers =
    " Attention BatchNormalization Dropout GridSample LayerNormalization LinearAttention OneHot Pow"
    " QLinearConv QLinearMatMul RMSNormalization Resize RotaryEmbedding "
    "SimplifiedLayerNormalization Upsample ";

bool is_among(Operators operators, const std::string& op) {
  return operators.find(' ' + op + ' ') != Operators::npos;
}

DType widened(DType type) { return is_half(type) ? DType::f32 : unpacked_type(type); }

// Once both are wide, the importer could no longer tell.
void check_unmixed(const std::vector<Value*>& inputs, DType stored) {
  for (const Value* input : inputs) {
    const DType type = input ? input->type.dtype : stored;
    require(type == stored || widened(type) != widened(stored), "the inputs are ", stored, " and ",
            type, ", but should be of one type");
  }
}

}  // namespace

Widening::Widening(HalfValues& halves, Origin origin, std::vector<Value*>& inputs)
    : halves_(halves), origin_(std::move(origin)), stored_(inputs.size()) {
  const std::string& op = origin_.op;
  std::bitset<256> is_checked;  // By type, so that a Concat of many inputs takes linear time.
  const auto is_result = [&](const Value* input) { return halves.unrounded(input) != nullptr; };
  const bool has_results = std::ranges::any_of(inputs, is_result);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || widened(inputs[i]->type.dtype) == inputs[i]->type.dtype) continue;
    const DType type = inputs[i]->type.dtype;
    const bool only_copies = is_among(kViews, op) || is_among(kMovers, op);
    const bool stays = is_half(type) ? only_copies && !has_results
                                     : !is_among(kMovers, op) && !is_among(kScatters, op);
    if (stays || is_among(kUntouched, op)) continue;
    const auto code = static_cast<uint8_t>(type);
    if (!is_checked[code] && !is_among(kMixers, op)) check_unmixed(inputs, type);
    is_checked[code] = true;
    stored_[i] = type;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!stored_[i]) continue;
    inputs[i] = is_half(*stored_[i]) ? halves.widen(origin_, inputs[i])
                                     : cast(inputs[i], widened(*stored_[i]));
  }
  has_past_state_ = op == "LinearAttention" && inputs.size() > 3 && inputs[3];
}

std::vector<Value*> Widening::narrow(std::vector<Value*> outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<size_t> input = typed_like(i);
    if (!outputs[i] || !input || *input >= stored_.size() || !stored_[*input]) continue;
    const DType type = *stored_[*input];
    if (outputs[i]->type.dtype != widened(type)) continue;
    outputs[i] = is_half(type) ? halves_.narrow(origin_, outputs[i], type) : cast(outputs[i], type);
  }
  return outputs;
}

Value* Widening::cast(Value* value, DType type) const {
  Graph& graph = halves_.graph();
  return &graph.insert(graph.end(), origin_, cast_op(type), {value}).output();
}

std::optional<size_t> Widening::typed_like(size_t output) const {
  const std::string& op = origin_.op;
  const bool normalizes =
      is_among(" LayerNormalization RMSNormalization SimplifiedLayerNormalization ", op);
  if (output > 0 && normalizes) return {};  // Statistics.
  if (normalizes || op == "Where") return 1;
  if (is_among(" EmbedLayerNormalization GatherBlockQuantized MatMulIntegerToFloat OneHot ", op)) {
    return 2;
  }
  if (output > 0 && has_past_state_) return 3;
  return op == "Attention" && output == 2 ? 2 : 0;
}

}  // namespace lowbit::nodes
