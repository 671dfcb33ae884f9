"""The tensors of safetensors files, under GGUF's names and in its layout."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (It teaches NumPy bfloat16.)
import numpy as np
import safetensors
from numpy.typing import NDArray

from ..._errors import InvalidModelError, UnsupportedError
from ..._files import naming
from .config import Config

EMBEDDING = "token_embd.weight"
_OUTPUT = "output.weight"
_FLOATS = ("F16", "BF16", "F32", "F64")
_CHUNK_ELEMENTS = 1 << 18
_WRAPPERS = re.compile(r"^(model\.|language_model\.)+")
# Tables that are computed anyway, and the parts of Gemma 3 that see images.
_UNUSED = re.compile(r"rotary_emb\.|vision_tower\.|multi_modal_projector\.")


@dataclass(frozen=True)
class Weight:
    name: str
    shape: tuple[int, ...]
    file: Path
    stored_name: str
    stored_type: str

    def chunks(self, config: Config) -> Iterator[NDArray[np.float32]]:
        """A few rows at a time, so that only the stored tensor is ever whole in memory."""
        with _opened(self.file) as file:
            values = file.get_tensor(self.stored_name)
        is_rotated = re.search(r"\.attn_[qk]\.", self.name)
        if is_rotated and config.architecture in ("llama", "smollm3"):
            values = values[_pairs_side_by_side(len(values), config)]
        rows = max(_CHUNK_ELEMENTS * len(values) // values.size, 1)
        for start in range(0, len(values), rows):
            chunk = values[start : start + rows].astype(np.float32)
            if not np.isfinite(chunk).all():
                raise InvalidModelError(f'{self.file}: "{self.stored_name}" has an infinity or NaN')
            # Gemma stores each gain less 1.
            is_offset = config.architecture == "gemma3" and self.name.endswith("norm.weight")
            yield chunk + 1 if is_offset else chunk


def _pairs_side_by_side(rows: int, config: Config) -> NDArray[np.intp]:
    """transformers rotates a head's first half against its second; GGUF's Llama, neighbours."""
    head_size = config.metadata["attention.key_length"]
    rotated = config.metadata["rope.dimension_count"]
    order = np.arange(head_size)
    order[:rotated] = order[:rotated].reshape(2, -1).T.ravel()
    return (np.arange(0, rows, head_size)[:, None] + order).ravel()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with naming(path), safetensors.safe_open(path, "numpy", backend="pread") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise InvalidModelError(f"{path} is damaged: {error}") from None


def list_weights(files: list[Path], config: Config) -> dict[str, Weight]:
    """By GGUF's name, which also orders them, so that the way of sharding leaves no trace."""
    (architecture,) = (k for k, v in gguf.MODEL_ARCH_NAMES.items() if v == config.architecture)
    names = gguf.get_tensor_name_map(architecture, config.metadata["block_count"])
    weights = {}
    for path in files:
        with _opened(path) as file:
            for stored in file.offset_keys():
                if _UNUSED.search(stored):
                    continue
                plain = _WRAPPERS.sub("", stored)
                plain = plain if plain.startswith("lm_head") else f"model.{plain}"
                name = names.get_name(plain, try_suffixes=(".weight", ".bias"))
                if name is None:
                    raise UnsupportedError(f'{path}: {config.architecture} has no "{stored}"')
                view = file.get_slice(stored)
                if view.get_dtype() not in _FLOATS:
                    raise UnsupportedError(
                        f'{path}: "{stored}" is {view.get_dtype()}, not one of {", ".join(_FLOATS)}'
                    )
                weights[name] = Weight(
                    name, tuple(view.get_shape()), path, stored, view.get_dtype()
                )
    _settle_output(weights, config)
    _check_shapes(weights, config)
    return dict(sorted(weights.items()))


def _settle_output(weights: dict[str, Weight], config: Config) -> None:
    """A tied matrix may be stored under either name, or both."""
    if not config.tied or _OUTPUT not in weights:
        return
    output = weights[_OUTPUT]
    embedding = weights.setdefault(EMBEDDING, replace(output, name=EMBEDDING))
    pairs = zip(embedding.chunks(config), output.chunks(config), strict=False)
    if embedding.shape == output.shape and all(np.array_equal(a, b) for a, b in pairs):
        del weights[_OUTPUT]


def _check_shapes(weights: dict[str, Weight], config: Config) -> None:
    """Finds a missing shard, or the config.json of another model, before any work is done."""
    sizes = config.metadata
    width, inner = sizes["embedding_length"], sizes["feed_forward_length"]
    queries = sizes["attention.head_count"] * sizes["attention.key_length"]
    keys = sizes["attention.head_count_kv"] * sizes["attention.key_length"]
    layer = {"attn_output": (width, queries), "ffn_down": (width, inner), "attn_norm": (width,)}
    if config.architecture == "phi3":
        layer |= {"attn_qkv": (queries + 2 * keys, width), "ffn_up": (2 * inner, width)}
    else:
        layer |= {"attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
        layer |= {"ffn_gate": (inner, width), "ffn_up": (inner, width)}
    table = (*weights[EMBEDDING].shape[:1], width) if EMBEDDING in weights else ()
    expected = {EMBEDDING: table, "output_norm.weight": (width,)}
    expected |= {} if config.tied else {_OUTPUT: table}
    for index in range(sizes["block_count"]):
        expected |= {f"blk.{index}.{part}.weight": shape for part, shape in layer.items()}
    if missing := [name for name in expected if name not in weights]:
        raise InvalidModelError(f'no safetensors file has the tensor for "{missing[0]}"')
    for name, weight in weights.items():
        shape = expected.get(name.replace(".bias", ".weight"), weight.shape)
        shape = shape[:1] if name.endswith(".bias") else shape
        if weight.shape != shape or not shape or 0 in shape:
            raise InvalidModelError(
                f'{weight.file}: "{weight.stored_name}" has the shape {list(weight.shape)}, but '
                f"config.json asks for {list(shape)}"
            )
