#include "nodes/storage_types.h"

#include <bitset>

#include "nodes/cast.h"
#include "tensor/packed.h"

namespace lowbit::nodes {
namespace {

/// Names between spaces.
using Operators = std::string_view;

/// They take every type as it is stored.
constexpr Operators kUntouched =
    " BitCast Cast CastLike DequantizeLinear Dropout EyeLike Flatten Identity If Loop OneHot"
    " QuantizeLinear Reshape Shape Size Squeeze Unsqueeze ";

/// They copy elements of whole bytes.
constexpr Operators kMovers =
    " CenterCropPad Compress Concat DepthToSpace Expand Gather GatherElements GatherND Pad"
    " ReverseSequence Scatter ScatterElements ScatterND Slice SpaceToDepth Split TensorScatter Tile"
    " Transpose Trilu Where ";

/// Their inputs may be of several float types.
constexpr Operators kMixers =
    " Attention BatchNormalization GridSample LinearAttention Pow RMSNormalization Resize"
    " SimplifiedLayerNormalization Upsample ";

bool is_among(Operators operators, const std::string& op) {
  return operators.find(' ' + op + ' ') != Operators::npos;
}

DType widened(DType type) { return type == DType::bf16 ? DType::f32 : unpacked_type(type); }

// Once both are wide, the importer could no longer tell.
void check_unmixed(const std::vector<Value*>& inputs, DType stored) {
  for (const Value* input : inputs) {
    const DType type = input ? input->type.dtype : stored;
    require(type == stored || widened(type) != widened(stored), "the inputs are ", stored, " and ",
            type, ", but should be of one type");
  }
}

}  // namespace

Widening::Widening(Graph& graph, Origin origin, std::vector<Value*>& inputs)
    : graph_(graph), origin_(std::move(origin)), stored_(inputs.size()) {
  const std::string& op = origin_.op;
  std::bitset<256> is_checked;  // By type, so that a Concat of many inputs takes linear time.
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || widened(inputs[i]->type.dtype) == inputs[i]->type.dtype) continue;
    const DType type = inputs[i]->type.dtype;
    if (is_among(kUntouched, op) || is_among(kMovers, op) != is_sub_byte(type)) continue;
    const auto code = static_cast<uint8_t>(type);
    if (!is_checked[code] && !is_among(kMixers, op)) check_unmixed(inputs, type);
    is_checked[code] = true;
    stored_[i] = type;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (stored_[i]) inputs[i] = cast(inputs[i], widened(*stored_[i]));
  }
  has_past_state_ = op == "LinearAttention" && inputs.size() > 3 && inputs[3];
}

std::vector<Value*> Widening::narrow(std::vector<Value*> outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<size_t> input = typed_like(i);
    if (!outputs[i] || !input || *input >= stored_.size() || !stored_[*input]) continue;
    const DType type = *stored_[*input];
    if (outputs[i]->type.dtype == widened(type)) outputs[i] = cast(outputs[i], type);
  }
  return outputs;
}

Value* Widening::cast(Value* value, DType type) const {
  return &graph_.insert(graph_.end(), origin_, cast_op(type), {value}).output();
}

std::optional<size_t> Widening::typed_like(size_t output) const {
  const std::string& op = origin_.op;
  const bool is_rms = is_among(" RMSNormalization SimplifiedLayerNormalization ", op);
  if (output > 0 && (is_rms || op == "LayerNormalization")) return {};  // Statistics.
  if (is_rms || op == "Where") return 1;
  if (output > 0 && has_past_state_) return 3;
  return op == "Attention" && output == 2 ? 2 : 0;
}

}  // namespace lowbit::nodes
