// Gemma 3. Its files hold each normalisation's gains with the 1 already added.
#include <cmath>

#include "import/gguf/transformer.h"

namespace lowbit::gguf {

Value* gemma3(Transformer& g) {
  const Rotary global = g.rotary(Pairs::halves);
  const Rotary local =
      g.unscaled_rotary(Pairs::halves, g.config().positive("rope.freq_base_swa", 10000));
  const auto width = static_cast<double>(g.width());
  // No key says that the 27B model scales its scores in another way; only its depth tells.
  std::optional<double> scale;
  if (g.layer_count() == 62) scale = std::sqrt(g.config().number("attention.head_count") / width);

  Value* x = g.scale(g.embed(), std::sqrt(width));
  while (g.next_layer()) {
    const size_t window = g.window(/*period=*/6);
    const Rotary& rotary = window > 0 ? local : global;
    auto [q, k, v] = g.project(g.rms_norm(x, "attn_norm"));
    q = g.rotate(g.rms_norm_heads(q, "attn_q_norm"), rotary);
    k = g.rotate(g.rms_norm_heads(k, "attn_k_norm"), rotary);
    Value* a = g.needed_rows(g.attention(q, k, v, {window, scale}));
    x = g.needed_rows(x);
    x = g.add(x, g.rms_norm(g.linear(a, "attn_output"), "post_attention_norm"));

    const auto [gate, up] = g.expand(g.rms_norm(x, "ffn_norm"));
    Value* h = g.multiply(g.apply(ops::UnaryFunction::gelu_tanh, gate), up);
    x = g.add(x, g.rms_norm(g.linear(h, "ffn_down"), "post_ffw_norm"));
  }
  return g.rms_norm(x, "output_norm");
}

}  // namespace lowbit::gguf
