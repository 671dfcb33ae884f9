// Gemma 3. Its files hold each normalisation's gains with the 1 already added.
#include <cmath>

#include "import/gguf/transformer.h"

namespace lowbit::gguf {

Value gemma3(Transformer& g) {
  const Angles global = g.angles(Pairs::halves);
  const Angles local =
      g.unscaled_angles(Pairs::halves, g.config().positive("rope.freq_base_swa", 10000));
  const auto width = static_cast<double>(g.width());
  // No key says that the 27B model scales its scores in another way; only its depth tells.
  std::optional<double> scale;
  if (g.layer_count() == 62) scale = std::sqrt(g.config().number("attention.head_count") / width);

  Value x = g.multiply(g.embed(), g.scalar(std::sqrt(width)));
  while (g.next_layer()) {
    const size_t window = g.window(/*period=*/6);
    const Angles& angles = window > 0 ? local : global;
    auto [q, k, v] = g.project(g.normalize(x, "attn_norm"));
    q = g.rotate(g.normalize_heads(q, "attn_q_norm"), angles);
    k = g.rotate(g.normalize_heads(k, "attn_k_norm"), angles);
    const Value a = g.needed_rows(g.cached_attention(q, k, v, {window, scale}));
    x = g.needed_rows(x);
    x = g.add(x, g.normalize(g.contract(a, "attn_output"), "post_attention_norm"));

    const auto [gate, up] = g.expand(g.normalize(x, "ffn_norm"));
    const Value h = g.multiply(g.unary(UnaryOp::gelu_tanh, gate), up);
    x = g.add(x, g.normalize(g.contract(h, "ffn_down"), "post_ffw_norm"));
  }
  return g.normalize(x, "output_norm");
}

}  // namespace lowbit::gguf
