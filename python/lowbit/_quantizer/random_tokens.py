"""Samples with random tokens, for a model that looks its input up in a vocabulary.

A few texts use few of the words, and weights that are rounded to suit them alone suit other texts
less. Random tokens show the rest; and without any text, they still show which channels are large.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from .._onnx.graph import Graph
from .._onnx.nodes import operator
from .._onnx.saving import Arrays
from .matrices import matrix_layer
from .samples import Samples

# A smaller table holds types or positions.
_LEAST_VOCABULARY = 1000
_MOVING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_REPLACED_SHARE = 0.3
_LEAST_TOKENS = 4096
_MOST_REPEATS = 256


def vocabularies(graph: Graph) -> dict[str, int]:
    """The inputs that hold tokens, each with the number of those."""
    sizes: dict[str, int] = {}
    for layer in filter(None, (matrix_layer(graph, node) for node in graph.nodes())):
        name = layer.data
        while (node := graph.producer(name)) is not None and operator(node) in _MOVING:
            name = node.input[0]
        if layer.is_table and name in graph.inputs:
            sizes[name] = min(sizes.get(name, len(layer.rows)), len(layer.rows))
    return {name: x for name, x in sizes.items() if x >= _LEAST_VOCABULARY and "pos" not in name}


class WithRandomTokens:
    """Feeds that are the same each time that they are read.

    Each real sample comes as it is, and again with some tokens replaced, as often as it takes to
    have enough. One that is not real only lends its shapes to samples of random tokens, unless it
    has floats, which would have to be real.
    """

    def __init__(self, samples: Samples, sizes: Mapping[str, int], *, are_real: bool) -> None:
        self._samples, self._sizes, self._are_real = samples, sizes, are_real
        tokens = 0
        for feeds in samples.feeds() if sizes else ():
            if are_real or all(not x.size or x.dtype.kind in "biu" for x in feeds.values()):
                tokens += max(feeds[name].size for name in sizes)
        self._repeats = min(-(-_LEAST_TOKENS // tokens), _MOST_REPEATS) if tokens else 0

    def __len__(self) -> int:
        return len(self._samples) * (self._are_real + self._repeats)

    def __iter__(self) -> Iterator[Arrays]:
        random = np.random.default_rng(0)
        share = _REPLACED_SHARE if self._are_real else 1
        for feeds in self._samples.feeds():
            if self._are_real:
                yield feeds
            for _ in range(self._repeats):
                changed = dict(feeds)
                for name, size in self._sizes.items():
                    tokens = feeds[name]
                    others = random.integers(size, size=tokens.shape).astype(tokens.dtype)
                    changed[name] = np.where(random.random(tokens.shape) < share, others, tokens)
                yield changed
