"""Tiny seeded language models, as folders of safetensors and as GGUF files."""

import json
import os

import gguf
import numpy as np
import safetensors.numpy
import tiny_tokenizers

from lowbit import _core
from lowbit._language.conversion import convert

Type = gguf.GGMLQuantizationType

_SIZES = {
    "vocab_size": 400,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
    "bos_token_id": 257,
    "eos_token_id": 258,
    "pad_token_id": 256,
}
_TRAINED = {"original_max_position_embeddings": 32}
_LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_YARN = {"type": "yarn", "factor": 8.0, **_TRAINED}
_LONGROPE = {
    "type": "longrope",
    "short_factor": [1.0, 1.1, 1.2, 1.3, 1.5, 2.0],
    "long_factor": [1.5, 2.0, 3.0, 5.0, 7.0, 8.0],
}
_GEMMA = {
    "model_type": "gemma3_text",
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 7,
    "rope_local_base_freq": 50.0,
    "tie_word_embeddings": True,
}
_VARIANTS = {
    "llama": {"model_type": "llama"},
    "llama-tied": {"model_type": "llama", "tie_word_embeddings": True, "num_key_value_heads": 4},
    "llama-biases": {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "llama-linear": {"model_type": "llama", "rope_scaling": {"type": "linear", "factor": 4.0}},
    "llama3": {"model_type": "llama", "rope_scaling": _LLAMA3 | _TRAINED},
    "mistral": {"model_type": "mistral", "sliding_window": 9, "head_dim": 32},
    "smollm3": {"model_type": "smollm3", "num_hidden_layers": 5},
    "qwen2": {"model_type": "qwen2"},
    "qwen2-yarn": {"model_type": "qwen2", "rope_scaling": _YARN},
    "qwen2-window": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 5,
        "max_window_layers": 1,
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "num_key_value_heads": 1},
    "qwen3-yarn": {
        "model_type": "qwen3",
        "head_dim": 32,
        "rope_scaling": _YARN | {"beta_fast": 4.0, "beta_slow": 0.5, "attention_factor": 1.5},
    },
    "gemma3": _GEMMA
    | {"num_hidden_layers": 7, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "gemma3-capped": _GEMMA
    | {"sliding_window_pattern": 2, "query_pre_attn_scalar": 12, "final_logit_softcapping": 2.0},
    "phi3": {"model_type": "phi3", "sliding_window": 11},
    "phi3-longrope": {
        "model_type": "phi3",
        "partial_rotary_factor": 0.75,
        "rope_scaling": _LONGROPE,
        **_TRAINED,
    },
}
CONFIGS = {name: _SIZES | variant for name, variant in _VARIANTS.items()}


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def _shapes(config):
    family, width, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = head_size(config)
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    attention = {"q": (queries, width), "k": (keys, width), "v": (keys, width)}
    mlp = {"gate": (inner, width), "up": (inner, width)}
    if family == "phi3":
        attention, mlp = {"qkv": (queries + 2 * keys, width)}, {"gate_up": (2 * inner, width)}
    matrices = {f"self_attn.{k}_proj": v for k, v in (attention | {"o": (width, queries)}).items()}
    matrices |= {f"mlp.{k}_proj": v for k, v in (mlp | {"down": (width, inner)}).items()}
    layer = {f"{name}.weight": shape for name, shape in matrices.items()}
    for name, shape in matrices.items():
        has_bias = config.get("mlp_bias" if "mlp" in name else "attention_bias")
        if has_bias or (family == "qwen2" and name[-6] in "qkv"):
            layer[f"{name}.bias"] = shape[:1]
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] if family == "gemma3_text" else []
    layer |= {f"{name}_layernorm.weight": (width,) for name in norms}
    if family in ("qwen3", "gemma3_text"):
        layer |= {f"self_attn.{name}_norm.weight": (head,) for name in "qk"}
    table = (config["vocab_size"], width)
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (width,)}
    shapes |= {} if config["tie_word_embeddings"] else {"lm_head.weight": table}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return shapes


def random_weights(config, seed=0):
    """Under the names of transformers. Every part changes the logits by about their own size."""
    random = np.random.default_rng(seed)
    gain = 0 if config["model_type"] == "gemma3_text" else 1
    weights = {}
    for name, shape in _shapes(config).items():
        values = random.standard_normal(shape) * (shape[1] ** -0.5 if shape[1:] else 0.2)
        weights[name] = (values + (gain if "norm" in name else 0)).astype(np.float32)
    return weights


def write_folder(
    folder, config, weights=None, tokenizer=None, template=tiny_tokenizers.CHATML, **more
):
    """`more` goes into tokenizer_config.json."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "config.json": config,
        "tokenizer.json": tokenizer or tiny_tokenizers.byte_level(),
        "tokenizer_config.json": {"chat_template": template, **more},
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    weights = weights or random_weights(config)
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_gguf(folder, config, weight_type="F32", **options):
    """`options` are those of `write_folder`."""
    target = write_folder(folder, config, **options).with_name(f"{folder.name}.gguf")
    convert(folder, target, folder.name, weight_type)
    return target


def passing_weights(config, embedding, output):
    """The layers add nothing, so the logits are `output` times a normalised row of `embedding`."""
    zeros = {name: np.zeros(shape, np.float32) for name, shape in _shapes(config).items()}
    return zeros | {
        "model.norm.weight": np.ones(config["hidden_size"], np.float32),
        "model.embed_tokens.weight": np.float32(embedding),
        "lm_head.weight": np.float32(output),
    }


def square_config(size):
    return CONFIGS["llama"] | {"vocab_size": size, "hidden_size": size, "num_hidden_layers": 1}


def write_reciter(folder, text, ending=258, **options):
    """A model that follows a newline with the bytes of `text`, which must differ, and `ending`."""
    chain = [10, *text.encode(), ending]
    assert len(set(chain[:-1])) == len(chain) - 1
    output = np.zeros((320, 320))
    output[chain[1:], chain[:-1]] = 1
    config = square_config(320)
    weights = passing_weights(config, np.eye(320), output)
    tokenizer = tiny_tokenizers.byte_level(merges=0)
    return write_gguf(folder, config, weights=weights, tokenizer=tokenizer, **options)


def rewrite(source, target, metadata=None, tensors=None, **writer_options):
    """A copy of a GGUF file with changes, in which None removes an entry.

    A new tensor is an array of floats, or a pair of its bytes by row and their type.
    """
    fields = _core.read_gguf(os.fsencode(source))[0] | (metadata or {})
    stored = {each.name: (each.data, each.tensor_type) for each in gguf.GGUFReader(source).tensors}
    writer = gguf.GGUFWriter(target, fields.pop("general.architecture"), **writer_options)
    for key, value in fields.items():
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if type(value) is int and value >= 0:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in (stored | (tensors or {})).items():
        if tensor is not None:
            data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, np.array(data), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def random_blocks(kind, shape, seed=0):
    """Rows of random bytes in a block format, as `rewrite` takes them, and their values by the gguf
    package. Every bit pattern occurs, and the scales have either sign."""
    random = np.random.default_rng(seed)
    block, size = gguf.GGML_QUANT_SIZES[kind]
    if block == 1:
        data = gguf.quantize(np.float32(random.standard_normal(shape) * shape[1] ** -0.5), kind)
        return (data, kind), gguf.dequantize(data, kind)
    blocks = random.integers(256, size=(shape[0] * shape[1] // block, size), dtype=np.uint8)
    offsets = {Type.Q2_K: [80, 82], Type.Q3_K: [108], Type.Q6_K: [208]}.get(kind, [0])
    offsets = [0, 2] if kind in (Type.Q4_1, Type.Q5_1, Type.Q4_K, Type.Q5_K) else offsets
    scales = random.uniform(0.5, 1, (len(blocks), len(offsets)))
    scales *= random.choice([-1, 1], scales.shape)

    def with_scales(factor):
        for offset, column in zip(offsets, scales.T, strict=True):
            blocks[:, offset : offset + 2] = np.float16(column * factor)[:, None].view(np.uint8)
        return blocks.reshape(shape[0], -1)

    data = with_scales(shape[1] ** -0.5 / gguf.dequantize(with_scales(1), kind).std())
    return (data, kind), gguf.dequantize(data, kind)


def some_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(256, size=count).tolist()


def relative_error(actual, expected):
    """That of the worst row."""
    errors = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    return errors.max()
