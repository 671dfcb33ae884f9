"""Every architecture in float64, from a config.json and weights as transformers has them."""

import numpy as np
from tiny_language_models import head_size


def _frequencies(config, is_sliding, length):
    """The angle by which each pair turns per position, and the factor on its cosine and sine."""
    size = int(head_size(config) * config.get("partial_rotary_factor", 1))
    pairs = np.arange(size // 2)
    if is_sliding and "rope_local_base_freq" in config:
        return config["rope_local_base_freq"] ** (-2 * pairs / size), 1
    base = config["rope_theta"]
    plain = base ** (-2 * pairs / size)
    rope = config | config.get("rope_scaling", {})
    kind, factor = rope.get("type", rope.get("rope_type")), rope.get("factor")
    trained = rope.get("original_max_position_embeddings")
    if kind == "linear":
        return plain / factor, 1
    if kind == "llama3":
        limits = [rope["low_freq_factor"], rope["high_freq_factor"]]
        return plain * np.interp(trained * plain / (2 * np.pi), limits, [1 / factor, 1]), 1
    if kind == "yarn":
        turns = np.array([rope.get("beta_fast", 32), rope.get("beta_slow", 1)])
        first, last = size / 2 * np.log(trained / (2 * np.pi * turns)) / np.log(base)
        limits = [max(np.floor(first), 0), min(np.ceil(last), size - 1)]
        magnitude = rope.get("attention_factor", 1 + 0.1 * np.log(factor))
        return plain * np.interp(pairs, limits, [1, 1 / factor]), magnitude
    if kind == "longrope":
        stretch = config["max_position_embeddings"] / trained
        divisors = rope["long_factor" if length > trained else "short_factor"]
        return plain / divisors, np.sqrt(1 + np.log(stretch) / np.log(trained))
    assert kind is None
    return plain, 1


def _rotate(heads, frequencies, magnitude):
    half = len(frequencies)
    turns = magnitude * np.exp(1j * np.outer(np.arange(heads.shape[1]), frequencies))
    turned = (heads[..., :half] + 1j * heads[..., half : 2 * half]) * turns
    return np.concatenate([turned.real, turned.imag, heads[..., 2 * half :]], axis=-1)


def _is_sliding(config, layer):
    if config["model_type"] == "gemma3_text":
        return (layer + 1) % config.get("sliding_window_pattern", 6) != 0
    return "sliding_window" in config and layer >= config.get("max_window_layers", 0)


class Reference:
    def __init__(self, config, weights):
        self.config = config
        self.weights = {name: values.astype(np.float64) for name, values in weights.items()}
        self.is_gemma = config["model_type"] == "gemma3_text"

    def logits(self, tokens):
        """Row p is that of a text of p + 1 tokens. Only LongRoPE looks at the length."""
        rows = self.whole(tokens)
        if trained := self.config.get("original_max_position_embeddings"):
            rows[:trained] = self.whole(tokens[:trained])
        return rows

    def whole(self, tokens):
        table = self.weights["model.embed_tokens.weight"]
        x = table[tokens] * (table.shape[1] ** 0.5 if self.is_gemma else 1)
        for index in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            attended = self.attention(self.norm(x, f"{layer}.input_layernorm"), index)
            if self.is_gemma:
                x = x + self.norm(attended, f"{layer}.post_attention_layernorm")
                fed = self.mlp(self.norm(x, f"{layer}.pre_feedforward_layernorm"), f"{layer}.mlp")
                x = x + self.norm(fed, f"{layer}.post_feedforward_layernorm")
            else:
                x = x + attended
                x = x + self.mlp(self.norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp")
        logits = self.norm(x, "model.norm") @ self.weights.get("lm_head.weight", table).T
        cap = self.config.get("final_logit_softcapping")
        return cap * np.tanh(logits / cap) if cap else logits

    def norm(self, x, name):
        size = np.sqrt((x * x).mean(axis=-1, keepdims=True) + self.config["rms_norm_eps"])
        return x / size * (self.weights[f"{name}.weight"] + self.is_gemma)

    def linear(self, x, name):
        return x @ self.weights[f"{name}_proj.weight"].T + self.weights.get(f"{name}_proj.bias", 0)

    def mlp(self, x, name):
        if self.config["model_type"] == "phi3":
            gate, up = np.split(self.linear(x, f"{name}.gate_up"), 2, axis=-1)
        else:
            gate, up = self.linear(x, f"{name}.gate"), self.linear(x, f"{name}.up")
        slope = np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3) if self.is_gemma else gate / 2
        return self.linear(gate * (1 + np.tanh(slope)) / 2 * up, f"{name}.down")

    def attention(self, x, index):
        config, name, count = self.config, f"model.layers.{index}.self_attn", len(x)
        heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
        parts = ["qkv"] if config["model_type"] == "phi3" else "qkv"
        joined = np.concatenate([self.linear(x, f"{name}.{part}") for part in parts], axis=-1)
        by_head = joined.reshape(count, -1, head_size(config)).swapaxes(0, 1)
        q, k, v = np.split(by_head, [heads, heads + shared])
        if f"{name}.q_norm.weight" in self.weights:
            q, k = self.norm(q, f"{name}.q_norm"), self.norm(k, f"{name}.k_norm")
        is_sliding = _is_sliding(config, index)
        if config["model_type"] != "smollm3" or index % 4 != 3:
            q, k = (_rotate(each, *_frequencies(config, is_sliding, count)) for each in (q, k))
        k, v = (np.repeat(each, heads // shared, axis=0) for each in (k, v))
        scores = q @ k.swapaxes(1, 2) / config.get("query_pre_attn_scalar", q.shape[-1]) ** 0.5
        age = np.subtract.outer(np.arange(count), np.arange(count))
        is_seen = (age >= 0) & (age < (config["sliding_window"] if is_sliding else count))
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True)) * is_seen
        mixed = shares @ v / shares.sum(axis=-1, keepdims=True)
        return self.linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{name}.o")
