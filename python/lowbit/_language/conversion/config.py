"""A config.json of transformers, as the metadata of a GGUF file."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._errors import InvalidModelError, UnsupportedError
from ..json_files import blaming, read_object
from . import rotary

# By `model_type`: GGUF's architecture, and the defaults of transformers, which files leave out.
_QWEN = {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}
_GEMMA = {
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "max_position_embeddings": 131072,
    "sliding_window": 4096,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
}
_SMOLLM3 = {"max_position_embeddings": 32768, "rope_theta": 2e6, "tie_word_embeddings": True}
_PHI3 = {"max_position_embeddings": 4096, "original_max_position_embeddings": 4096}
_FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", {"max_position_embeddings": 2048}),
    "mistral": ("llama", {"max_position_embeddings": 131072, "sliding_window": 4096}),
    "smollm3": ("smollm3", _SMOLLM3),
    "qwen2": ("qwen2", _QWEN),
    "qwen3": ("qwen3", _QWEN | {"head_dim": 128}),
    "gemma3": ("gemma3", _GEMMA),
    "gemma3_text": ("gemma3", _GEMMA),
    "phi3": ("phi3", _PHI3 | {"rms_norm_eps": 1e-5}),
}
ARCHITECTURES = sorted({architecture for architecture, _ in _FAMILIES.values()})
_GEMMA_PERIOD = 6
_SMOLLM3_PERIOD = 4
_MOST_LAYERS = 4096


@dataclass(frozen=True)
class Config:
    architecture: str
    metadata: dict[str, Any]
    """By key, without the architecture in front."""
    factors: dict[str, list[float]]
    """The tensors that scale the rotary frequencies, by name."""
    tied: bool
    """The embedding is the output matrix too."""


def read_config(folder: Path) -> Config:
    with blaming(path := folder / "config.json"):
        return _translate(read_object(path))


def _translate(file: dict[str, Any]) -> Config:
    family = file["model_type"]
    if family not in _FAMILIES:
        raise UnsupportedError(
            f'the architecture "{family}" is not supported; these are: {", ".join(_FAMILIES)}'
        )
    architecture, defaults = _FAMILIES[family]
    config = defaults | file | file.get("text_config", {})
    _check_supported(architecture, config)
    heads = _count(config, "num_attention_heads")
    width = _count(config, "hidden_size")
    head_size = _count(config, "head_dim", width // heads)
    metadata = {
        "block_count": _count(config, "num_hidden_layers", most=_MOST_LAYERS),
        "context_length": _count(config, "max_position_embeddings"),
        "embedding_length": width,
        "feed_forward_length": _count(config, "intermediate_size"),
        "attention.head_count": heads,
        "attention.head_count_kv": _count(config, "num_key_value_heads", heads),
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": float(config.get("rms_norm_eps", 1e-6)),
    }
    rotary_metadata, factors = rotary.translate(architecture, config, head_size)
    metadata |= rotary_metadata | _windows(family, config)
    if architecture == "gemma3":
        metadata["attention.scale"] = 1 / math.sqrt(config["query_pre_attn_scalar"])
        if cap := config.get("final_logit_softcapping"):
            metadata["final_logit_softcapping"] = float(cap)
    return Config(architecture, metadata, factors, bool(config.get("tie_word_embeddings")))


def _count(config: dict[str, Any], key: str, default: int = 0, most: int = 2**31 - 1) -> int:
    value = (config.get(key) or default) if default else config[key]
    if not isinstance(value, int) or not 0 < value <= most:
        raise InvalidModelError(f"{key} must be a whole number from 1 to {most}, not {value!r}")
    return value


def _check_supported(architecture: str, config: dict[str, Any]) -> None:
    if quantization := config.get("quantization_config"):
        raise UnsupportedError(
            f'weights quantized by "{quantization.get("quant_method")}" are not supported; use the '
            "float model or a GGUF file"
        )
    key, usual = ("hidden_act", "silu")
    if architecture == "gemma3":
        key, usual = ("hidden_activation", "gelu_pytorch_tanh")
    if config.get(key, usual) != usual:
        raise UnsupportedError(f'the activation "{config[key]}" is not supported; "{usual}" is')
    for key in ("attn_logit_softcapping", "use_bidirectional_attention"):
        if config.get(key):
            raise UnsupportedError(f"{key} is not supported")
    if architecture == "smollm3":
        period = config.get("no_rope_layer_interval", _SMOLLM3_PERIOD)
        layers = _count(config, "num_hidden_layers", most=_MOST_LAYERS)
        rotated = config.get("no_rope_layers") or _all_but_each(period, layers)
        if list(map(bool, rotated[:layers])) != _all_but_each(_SMOLLM3_PERIOD, layers):
            raise UnsupportedError("no_rope_layers is supported only for every fourth layer")


def _all_but_each(period: int, layers: int) -> list[bool]:
    return [(layer + 1) % period != 0 for layer in range(layers)]


def _windows(family: str, config: dict[str, Any]) -> dict[str, Any]:
    is_optional = family in ("qwen2", "qwen3", "smollm3")
    is_off = family == "llama" or (is_optional and not config.get("use_sliding_window"))
    if is_off or not config.get("sliding_window"):
        return {}
    metadata: dict[str, Any] = {"attention.sliding_window": _count(config, "sliding_window")}
    if family in ("mistral", "phi3"):
        return metadata
    layers = config["num_hidden_layers"]
    if kinds := config.get("layer_types"):
        sliding = [kind == "sliding_attention" for kind in kinds]
    elif family == "smollm3":
        sliding = [not rotated for rotated in _all_but_each(_SMOLLM3_PERIOD, layers)]
    elif is_optional:
        sliding = [layer >= config["max_window_layers"] for layer in range(layers)]
    else:
        sliding = _all_but_each(config.get("sliding_window_pattern", _GEMMA_PERIOD), layers)
    if len(sliding) != layers:
        raise InvalidModelError(f"layer_types has {len(sliding)} entries for {layers} layers")
    if is_optional or sliding != _all_but_each(_GEMMA_PERIOD, layers):
        metadata["attention.sliding_window_pattern"] = sliding
    return metadata if any(sliding) else {}
