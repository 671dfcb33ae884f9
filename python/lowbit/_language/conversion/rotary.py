"""The rotary embedding of a config.json, in the forms of transformers 4 and 5, as GGUF has it."""

import math
from typing import Any

from ..._errors import InvalidModelError, UnsupportedError

_LONGEST_HEAD = 1 << 16


def translate(
    architecture: str, config: dict[str, Any], head_size: int
) -> tuple[dict[str, Any], dict[str, list[float]]]:
    """The metadata, and the tensors of factors by name."""
    given = config.get("rope_scaling") or config.get("rope_parameters") or {}
    rope = config | given.get("full_attention", given)
    size = int(head_size * (rope.get("partial_rotary_factor") or 1))
    if not 0 < size <= min(head_size, _LONGEST_HEAD) or size % 2:
        raise InvalidModelError(f"a head of {head_size} cannot have {size} rotary dimensions")
    base = float(rope.get("rope_theta", 1e4))
    metadata: dict[str, Any] = {"rope.dimension_count": size, "rope.freq_base": base}
    if architecture == "gemma3":
        local = given.get("sliding_attention") or {}
        if _type_of(local) != "default":
            raise UnsupportedError("rotary scaling in sliding layers is not supported")
        local_base = local.get("rope_theta", config.get("rope_local_base_freq", 1e4))
        metadata["rope.freq_base_swa"] = float(local_base)

    key = "original_max_position_embeddings"
    longest = config["max_position_embeddings"]
    trained = int(config.get(key) or rope.get(key) or longest)
    stretch = float(rope.get("factor") or longest / trained)
    scaling: dict[str, Any] = {}
    factors = {}
    match _type_of(rope), architecture:
        case ("default" | "dynamic", _):  # "dynamic" changes nothing within the context length.
            pass
        case ("linear", _):
            scaling = {"type": "linear", "factor": stretch}
        case ("llama3", "llama"):
            factors["rope_freqs.weight"] = _llama3_divisors(rope, base, size, trained)
        case ("longrope" | "su", "phi3" | "llama") | ("yarn", "phi3"):
            usual = math.sqrt(1 + math.log(max(stretch, 1)) / math.log(trained))
            scaling = {"original_context_length": trained}
            scaling["attn_factor"] = float(rope.get("attention_factor") or usual)
            for length in ("long", "short"):
                values = [float(value) for value in rope[f"{length}_factor"]]
                if len(values) != size // 2:
                    raise InvalidModelError(f"{length}_factor must have {size // 2} numbers")
                factors[f"rope_factors_{length}.weight"] = values
        case ("yarn", _):
            scaling = _yarn(rope, stretch) | {"original_context_length": trained}
        case (name, _):
            raise UnsupportedError(
                f'the rotary scaling "{name}" is not supported in {architecture}'
            )
    return metadata | {f"rope.scaling.{key}": value for key, value in scaling.items()}, factors


def _type_of(rope: dict[str, Any]) -> str:
    return str(rope.get("rope_type") or rope.get("type") or "default")


def _llama3_divisors(rope: dict[str, Any], base: float, size: int, trained: int) -> list[float]:
    """Slow pairs are slowed by the whole factor, fast ones not at all, and the others in part."""
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    turns = [trained / (math.tau * base ** (index / size)) for index in range(0, size, 2)]
    shares = [0 if n <= low else 1 if n >= high else (n - low) / (high - low) for n in turns]
    return [1 / (share + (1 - share) / rope["factor"]) for share in shares]


def _yarn(rope: dict[str, Any], stretch: float) -> dict[str, Any]:
    if not rope.get("truncate", True):
        raise UnsupportedError('the rotary scaling "yarn" is not supported without "truncate"')

    def magnitude(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(stretch, 1))

    scaling: dict[str, Any] = {"type": "yarn", "factor": stretch}
    scaling |= {
        f"yarn_{key}": float(rope[key]) for key in ("beta_fast", "beta_slow") if rope.get(key)
    }
    wanted = rope.get("attention_factor")
    if wanted is None and rope.get("mscale") and rope.get("mscale_all_dim"):
        wanted = magnitude(rope["mscale"]) / magnitude(rope["mscale_all_dim"])
    if wanted is not None:
        scaling["attn_factor"] = wanted / magnitude(1)  # GGUF's comes on top of the usual one.
    return scaling
