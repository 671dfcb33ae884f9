// Llama, and the models that differ from it only in details.
#include "import/gguf/transformer.h"

namespace lowbit::gguf {
namespace {

struct Variant {
  Pairs pairs;
  bool normalizes_heads = false;
  size_t unrotated_period = 0;  // If not 0, the last of so many layers has no rotary embedding.
};

Value* llama_layers(Transformer& g, const Variant& variant) {
  const Rotary rotary = g.rotary(variant.pairs);
  Value* x = g.embed();
  while (g.next_layer()) {
    auto [q, k, v] = g.project(g.rms_norm(x, "attn_norm"));
    if (variant.normalizes_heads) {
      q = g.rms_norm_heads(q, "attn_q_norm");
      k = g.rms_norm_heads(k, "attn_k_norm");
    }
    if (variant.unrotated_period == 0 || (g.layer() + 1) % variant.unrotated_period != 0) {
      q = g.rotate(q, rotary);
      k = g.rotate(k, rotary);
    }
    Value* a = g.needed_rows(g.attention(q, k, v, {.window = g.window()}));
    x = g.needed_rows(x);
    x = g.add(x, g.linear(a, "attn_output"));

    const auto [gate, up] = g.expand(g.rms_norm(x, "ffn_norm"));
    x = g.add(x, g.linear(g.multiply(g.apply(ops::UnaryFunction::swish, gate), up), "ffn_down"));
  }
  return g.rms_norm(x, "output_norm");
}

}  // namespace

Value* llama(Transformer& g) { return llama_layers(g, {Pairs::neighbours}); }
Value* smollm3(Transformer& g) {
  return llama_layers(g, {.pairs = Pairs::neighbours, .unrotated_period = 4});
}
Value* qwen2(Transformer& g) { return llama_layers(g, {Pairs::halves}); }
Value* qwen3(Transformer& g) {
  return llama_layers(g, {.pairs = Pairs::halves, .normalizes_heads = true});
}

}  // namespace lowbit::gguf
