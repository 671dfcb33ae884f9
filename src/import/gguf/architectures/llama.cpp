// Llama, and the models that differ from it only in details.
#include "import/gguf/transformer.h"

namespace lowbit::gguf {
namespace {

struct Variant {
  Pairs pairs;
  bool normalizes_heads = false;
  size_t unrotated_period = 0;  // If not 0, the last of so many layers has no rotary embedding.
};

Value llama_layers(Transformer& g, const Variant& variant) {
  const Angles angles = g.angles(variant.pairs);
  Value x = g.embed();
  while (g.next_layer()) {
    auto [q, k, v] = g.project(g.normalize(x, "attn_norm"));
    if (variant.normalizes_heads) {
      q = g.normalize_heads(q, "attn_q_norm");
      k = g.normalize_heads(k, "attn_k_norm");
    }
    if (variant.unrotated_period == 0 || (g.layer() + 1) % variant.unrotated_period != 0) {
      q = g.rotate(q, angles);
      k = g.rotate(k, angles);
    }
    const Value a = g.needed_rows(g.cached_attention(q, k, v, {.window = g.window()}));
    x = g.needed_rows(x);
    x = g.add(x, g.contract(a, "attn_output"));

    const auto [gate, up] = g.expand(g.normalize(x, "ffn_norm"));
    x = g.add(x, g.contract(g.multiply(g.silu(gate), up), "ffn_down"));
  }
  return g.normalize(x, "output_norm");
}

}  // namespace

Value llama(Transformer& g) { return llama_layers(g, {Pairs::neighbours}); }
Value smollm3(Transformer& g) {
  return llama_layers(g, {.pairs = Pairs::neighbours, .unrotated_period = 4});
}
Value qwen2(Transformer& g) { return llama_layers(g, {Pairs::halves}); }
Value qwen3(Transformer& g) {
  return llama_layers(g, {.pairs = Pairs::halves, .normalizes_heads = true});
}

}  // namespace lowbit::gguf
