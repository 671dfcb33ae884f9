// The fused operators of ONNX Runtime's transformer optimiser, taken apart. Passes fuse the parts
// in their own way.
#include <array>

#include "import/onnx/formula.h"
#include "import/onnx/operators/ort_operators.h"
#include "nodes/elementwise/elementwise.h"
#include "nodes/reduce/reduce.h"

namespace lowbit::onnx {
namespace {

Value* normalized(Import& import, Value* value, bool centers) {
  const float epsilon = import.attributes.real("epsilon", 1e-12F);
  return import.add(normalization_op({.epsilon = epsilon, .centers = centers}), {value});
}

Value* plus_bias(Import& import, Value* bias) {
  return apply_fitting(import, ops::BinaryFunction::add, import.input(0), bias, "the bias");
}

// The bias comes first, where it can join the product that made the input.
void import_skip_normalization(Import& import, bool centers) {
  const Formula f(import);
  Value* biased = plus_bias(import, import.optional_input(centers ? 4 : 3));
  Value* sum = f.plus(biased, import.input(1));
  import.set_output(0, scale_and_shift(import, normalized(import, sum, centers), import.input(2),
                                       centers ? import.optional_input(3) : nullptr));
  import.set_output(3, sum);
}

void import_biased_gelu(Import& import, Value* bias, const std::string& approximation) {
  const Formula f(import);
  import.set_output(0, f("Gelu", {plus_bias(import, bias)}, {{ "approximate", approximation }}));
}

void import_skip_layer_normalization(Import& import) { import_skip_normalization(import, true); }
void import_skip_rms_normalization(Import& import) { import_skip_normalization(import, false); }

// Inputs 2 to 6: the tables of tokens, positions and segments, then the scale and the shift.
using EmbeddingWeights = std::array<Value*, 5>;

void emit_embedding(Import& import, const EmbeddingWeights& weights, Value* positions) {
  const auto [token_table, position_table, segment_table, scale, shift] = weights;
  const Formula f(import);
  Value* tokens = import.input(0);
  Value* sum = f.plus(f("Gather", {token_table, tokens}),
                      positions ? f("Gather", {position_table, positions})
                                : f("Slice", {position_table, f.list({0}), f.size(tokens, 1)}));
  Value* segments = import.optional_input(1);
  require(!segments == !segment_table, "segment ids and their table must be given together");
  if (segments) sum = f.plus(sum, f("Gather", {segment_table, segments}));
  import.set_output(0, scale_and_shift(import, normalized(import, sum, true), scale, shift),
                    /*typed_like=*/2);
  import.set_output(2, sum, /*typed_like=*/2);

  // Without a mask, ONNX Runtime counts no tokens.
  Value* mask = import.optional_input(7);
  if (mask == nullptr) mask = f("Sub", {tokens, tokens});
  Value* ones = cast(import, f("Equal", {mask, f.scalar(mask, 1)}), DType::f32);
  Value* counts = f("Squeeze", {f("ReduceSum", {ones, f.list({1})}), f.list({1})});
  import.set_output(1, cast(import, counts, DType::s32));
}

void import_embed_layer_normalization(Import& import) {
  import.attributes.ignore("mask_index_type");
  emit_embedding(import,
                 {import.input(2), import.input(3), import.optional_input(4), import.input(5),
                  import.input(6)},
                 import.optional_input(8));
}

// Gather takes its rows from before the DQ node, so the tables stay in 8 bits.
void import_quantized_embed_layer_normalization(Import& import) {
  constexpr size_t kSegmentTable = 2;
  import.attributes.ignore("mask_index_type");
  EmbeddingWeights weights = {};
  for (size_t i = 0; i < weights.size(); ++i) {
    if (i == kSegmentTable && !import.optional_input(2 + i)) continue;
    weights[i] = Formula(import)("DequantizeLinear",
                                 {import.input(2 + i), import.input(8 + i), import.input(13 + i)});
  }
  emit_embedding(import, weights, nullptr);
}

void import_ort_gelu(Import& import) { import_biased_gelu(import, nullptr, "none"); }
void import_bias_gelu(Import& import) { import_biased_gelu(import, import.input(1), "none"); }

void import_fast_gelu(Import& import) {
  import_biased_gelu(import, import.optional_input(1), "tanh");
}

}  // namespace

std::vector<Operator> ort_fusions_operators() {
  return {
      {kMicrosoft, "BiasGelu", import_bias_gelu},
      {kMicrosoft, "EmbedLayerNormalization", import_embed_layer_normalization},
      {kMicrosoft, "FastGelu", import_fast_gelu},
      {kMicrosoft, "Gelu", import_ort_gelu},
      {kMicrosoft, "QEmbedLayerNormalization", import_quantized_embed_layer_normalization},
      {kMicrosoft, "SkipLayerNormalization", import_skip_layer_normalization},
      {kMicrosoft, "SkipSimplifiedLayerNormalization", import_skip_rms_normalization},
  };
}

}  // namespace lowbit::onnx
