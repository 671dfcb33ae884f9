"""A transformer's layers in NumPy, forwards and backwards, as src/import/gguf builds them.

Attention and the feed-forward network have one shape, a branch of the residual stream: a norm, some
matrices that read its result, a mix of their outputs, and a matrix that writes to the stream.
Values are [tokens, channels], and a mix takes one text at a time.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from ..._quantizer.rounding import Floats
from .rotary import Rotary
from .source import Source

_QUERIES_AT_ONCE = 128
# The exponential of a lower score would be subnormal, which is slow.
_LOWEST_SCORE = -60
_GEMMA_PERIOD = 6
_GEMMA_27B_LAYERS = 62
_SMOLLM3_PERIOD = 4


def root_mean_squares(x: Floats, epsilon: float) -> Floats:
    sizes: Floats = np.sqrt(np.einsum("...i,...i", x, x)[..., None] / x.shape[-1] + epsilon)
    return sizes


def rms_norm(x: Floats, gains: Floats, epsilon: float) -> Floats:
    normed = x / root_mean_squares(x, epsilon)
    normed *= gains
    return normed


def rms_norm_backwards(x: Floats, gains: Floats, epsilon: float, slopes: Floats) -> Floats:
    sizes = root_mean_squares(x, epsilon)
    unit, slopes = x / sizes, slopes * gains
    result: Floats = (slopes - unit * (slopes * unit).mean(axis=-1, keepdims=True)) / sizes
    return result


class Branch(ABC):
    norm: str
    readers: list[str]
    writer: str
    post_norm: str
    """Only Gemma has this tensor."""
    carriers: NDArray[np.intp]
    """The mix is linear in the last outputs of the last reader. For each of its channels, this says
    which of those it comes from."""

    def __init__(self, source: Source, layer: int) -> None:
        self.prefix = f"blk.{layer}."
        self.epsilon = source.setting("attention.layer_norm_rms_epsilon")
        self.width = source.setting("embedding_length")
        self.is_gemma = source.architecture == "gemma3"
        self.tensors: dict[str, Floats] = {}
        """By their names in the file. `Network` reads those that `shapes` lists."""
        self.shapes: dict[str, tuple[int, ...]] = {}

    def _declare(
        self, source: Source, norms: tuple[str, str], readers: dict[str, int], writer: str
    ) -> None:
        self.norm, self.post_norm, self.writer = map(self._name, (*norms, writer))
        self.readers = list(map(self._name, readers))
        self.shapes[self.norm] = (self.width,)
        self.shapes |= {self.post_norm: (self.width,)} if self.is_gemma else {}
        matrices = {self._name(name): (rows, self.width) for name, rows in readers.items()}
        for name, shape in (matrices | {self.writer: (self.width, len(self.carriers))}).items():
            self.shapes[name] = shape
            if bias_of(name) in source.shapes:
                self.shapes[bias_of(name)] = shape[:1]

    def _name(self, part: str) -> str:
        return f"{self.prefix}{part}.weight"

    def normed(self, x: Floats) -> Floats:
        return rms_norm(x, self.tensors[self.norm], self.epsilon)

    def read(self, normed: Floats) -> Floats:
        """The outputs of all the readers, side by side."""
        return np.hstack(
            [self.biased(name, normed @ self.tensors[name].T) for name in self.readers]
        )

    def biased(self, matrix: str, product: Floats) -> Floats:
        bias = self.tensors.get(bias_of(matrix))
        return product if bias is None else product + bias

    def added(self, product: Floats) -> Floats:
        """What the stream gains, from the writer's product."""
        y = self.biased(self.writer, product)
        return rms_norm(y, self.tensors[self.post_norm], self.epsilon) if self.is_gemma else y

    def __call__(self, x: Floats) -> Floats:
        return x + self.added(self.mix(self.read(self.normed(x))) @ self.tensors[self.writer].T)

    @abstractmethod
    def mix(self, read: Floats) -> Floats: ...

    @abstractmethod
    def mix_backwards(self, read: Floats, slopes: Floats) -> Floats:
        """From a loss's slopes at the result of `mix` to those at its argument."""


def bias_of(matrix: str) -> str:
    return matrix.removesuffix("weight") + "bias"


class FeedForward(Branch):
    def __init__(self, source: Source, layer: int) -> None:
        super().__init__(source, layer)
        inner = source.shapes.get(self._name("ffn_down"), (0,))[-1]
        self.carriers = np.arange(inner)
        is_split = self._name("ffn_gate") in source.shapes
        readers = {"ffn_gate": inner, "ffn_up": inner} if is_split else {"ffn_up": 2 * inner}
        self._declare(source, ("ffn_norm", "post_ffw_norm"), readers, "ffn_down")

    def _activation(self, x: Floats) -> Floats:
        """GELU by its approximation, or SiLU."""
        half = x / 2
        slope = math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x) if self.is_gemma else half
        result: Floats = np.tanh(slope)
        result += 1
        result *= half
        return result

    def mix(self, read: Floats) -> Floats:
        gate, up = np.hsplit(read, 2)
        return self._activation(gate) * up

    def mix_backwards(self, read: Floats, slopes: Floats) -> Floats:
        gate, up = np.hsplit(read, 2)
        step = 1 / 32
        steepness = (self._activation(gate + step) - self._activation(gate - step)) / (2 * step)
        return np.hstack([slopes * up * steepness, slopes * self._activation(gate)])


class Attention(Branch):
    def __init__(self, source: Source, layer: int) -> None:
        super().__init__(source, layer)
        usual_size = self.width // source.setting("attention.head_count", layer=0)
        self._size = size = source.setting("attention.key_length", usual_size)
        heads = source.setting("attention.head_count", layer=layer)
        self._groups = groups = source.setting("attention.head_count_kv", heads, layer)
        if heads % groups or heads * size > max(map(max, source.shapes.values())):
            raise ValueError(f"{heads} heads of {size} channels in {groups} groups")
        values = np.arange(groups * size).reshape(groups, size)
        self.carriers = values.repeat(heads // groups, axis=0).ravel()
        readers = {"attn_q": heads * size, "attn_k": groups * size, "attn_v": groups * size}
        if self._name("attn_qkv") in source.shapes:
            readers = {"attn_qkv": sum(readers.values())}
        self._declare(source, ("attn_norm", "post_attention_norm"), readers, "attn_output")
        self._head_norms = [self._name(f"attn_{each}_norm") for each in "qk"]
        if source.architecture in ("qwen3", "gemma3"):
            self.shapes |= dict.fromkeys(self._head_norms, (size,))
        is_27b = self.is_gemma and source.setting("block_count") == _GEMMA_27B_LAYERS
        usual_scale = math.sqrt(heads / self.width if is_27b else 1 / size)
        self._scale = source.setting("attention.scale", 0) or usual_scale
        self._cap = source.setting("attn_logit_softcapping", 0)
        self._window = self._window_of(source, layer)
        self._rotary = self._rotary_of(source, layer)

    def _window_of(self, source: Source, layer: int) -> int:
        usual = _GEMMA_PERIOD if self.is_gemma else 0
        pattern = source.setting("attention.sliding_window_pattern", usual)
        is_list = isinstance(pattern, np.ndarray)
        slides = pattern[layer] if is_list else pattern == 0 or (layer + 1) % pattern
        return source.setting("attention.sliding_window", 0) if slides else 0

    def _rotary_of(self, source: Source, layer: int) -> Rotary | None:
        if source.architecture == "smollm3" and (layer + 1) % _SMOLLM3_PERIOD == 0:
            return None
        if self.is_gemma and self._window:
            return Rotary.plain(source, self._size, source.setting("rope.freq_base_swa", 1e4))
        return Rotary.scaled(source, self._size)

    def _by_head(self, x: Floats) -> Floats:
        """[groups, heads of a group, tokens, channels]."""
        heads = x.reshape(len(x), self._groups, -1, self._size)
        return np.ascontiguousarray(heads.transpose(1, 2, 0, 3))

    def _split(self, read: Floats) -> list[Floats]:
        ends = np.cumsum([len(self.carriers), self._groups * self._size])
        return [self._by_head(part) for part in np.hsplit(read, ends)]

    def _placed(self, heads: Floats, norm: str) -> Floats:
        if norm in self.tensors:
            heads = rms_norm(heads, self.tensors[norm], self.epsilon)
        return self._rotary.turn(heads) if self._rotary else heads

    def _placed_backwards(self, heads: Floats, norm: str, slopes: Floats) -> Floats:
        slopes = self._rotary.turn(slopes, direction=-1) if self._rotary else slopes
        if norm in self.tensors:
            return rms_norm_backwards(heads, self.tensors[norm], self.epsilon, slopes)
        return slopes

    def _shares(self, queries: Floats, keys: Floats) -> Floats:
        """The queries are those of the last keys' positions."""
        scores = (queries * self._scale) @ keys.swapaxes(2, 3)
        if self._cap:
            scores = self._cap * np.tanh(scores / self._cap)
        positions = np.arange(keys.shape[2])
        ages = positions[-queries.shape[2] :, None] - positions
        is_seen = (ages >= 0) & (ages < (self._window or len(positions)))
        scores += np.where(is_seen, np.float32(0), -np.inf)
        scores -= scores.max(axis=3, keepdims=True)
        shares: Floats = np.exp(np.maximum(scores, _LOWEST_SCORE, out=scores), out=scores)
        shares /= shares.sum(axis=3, keepdims=True)
        return shares

    def mix(self, read: Floats) -> Floats:
        *both, values = self._split(read)
        queries, keys = map(self._placed, both, self._head_norms)
        mixed = np.empty_like(queries)
        for start in range(0, len(read), _QUERIES_AT_ONCE):
            end = start + _QUERIES_AT_ONCE
            shares = self._shares(queries[:, :, start:end], keys[:, :, :end])
            mixed[:, :, start:end] = shares @ values[:, :, :end]
        return _by_token(mixed)

    def mix_backwards(self, read: Floats, slopes: Floats) -> Floats:
        """A cap on the scores counts as having a slope of 1."""
        *both, values = self._split(read)
        queries, keys = map(self._placed, both, self._head_norms)
        shares, at_mixed = self._shares(queries, keys), self._by_head(slopes)
        at_shares = at_mixed @ values.swapaxes(2, 3)
        at_shares -= np.einsum("...i,...i", at_shares, shares)[..., None]
        at_scores = at_shares * shares * self._scale
        at_keys = (at_scores.swapaxes(2, 3) @ queries).sum(axis=1, keepdims=True)
        at_values = (shares.swapaxes(2, 3) @ at_mixed).sum(axis=1, keepdims=True)
        at_queries: Floats = np.matmul(at_scores, keys)
        at_both = map(self._placed_backwards, both, self._head_norms, (at_queries, at_keys))
        return np.hstack([_by_token(each) for each in (*at_both, at_values)])


def _by_token(heads: Floats) -> Floats:
    return heads.transpose(2, 0, 1, 3).reshape(heads.shape[2], -1)
