"""Finding, for the float model's tensors, those of the quantized model that hold the same values.

Names come first, since they still tell the truth where quantization has ruined the values. What
they leave is matched by its values on one sample, among tensors of the same shape and depth.
"""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._quantizer.quality import Energy
from .._timing import cosine
from .storage import Storages
from .trace import Trace

# ONNX Runtime's suffix for the integers between its QLinear operators.
_SUFFIXES = ("", "_quantized")
_LEAST_COSINE = 0.5
_SKETCH_SIZE = 4096
_CLEAR_GAIN_DB = 6
_LEAST_CHANNEL_SIZE = 8


class Matching:
    def __init__(
        self,
        reference: Trace,
        quantized: Trace,
        aliases: Mapping[str, str],
        clipped: Container[str],
    ) -> None:
        """`aliases` gives the quantized model's names for the inputs and outputs. The tensors in
        `clipped` may have lost their tails, for no harm."""
        self._reference, self._quantized = reference, quantized
        self.storages = Storages(quantized)
        self._reals = [name for name, value in reference.values.items() if value.dtype.kind == "f"]
        self.pairs = self._by_name(aliases)
        """From a tensor of the float model to the settled one of the quantized model."""
        self._add_by_value()
        self._follow_folded_nodes()
        self.rescaled = self._find_rescaled(clipped)
        self.pairs = {name: twin for name, twin in self.pairs.items() if name not in self.rescaled}

    def _values(self, twin: str) -> NDArray[Any]:
        return self.storages[twin].decode(self._quantized.values[twin])

    def _sqnr(self, name: str, twin: str) -> float:
        energy = Energy()
        energy.add(self._reference.values[name], self._values(twin))
        return energy.decibels()

    def _are_alike(self, name: str, twin: str) -> bool:
        return cosine(self._reference.values[name], self._values(twin)) >= _LEAST_COSINE

    def _by_name(self, aliases: Mapping[str, str]) -> dict[str, str]:
        owners = {}  # The last name wins: those before it belong to nodes that were folded.
        for name in self._reals:
            guesses = (aliases.get(name, name) + suffix for suffix in _SUFFIXES)
            known = next((guess for guess in guesses if guess in self.storages), None)
            if known is None:
                continue
            twin = self.storages.settled(known)
            if self._quantized.values[twin].shape != self._reference.values[name].shape:
                continue
            # Tools that number their tensors give old names to other tensors.
            is_in_place = self._quantized.depth[twin] == self._reference.depth[name]
            if is_in_place or name in aliases or self._are_alike(name, twin):
                owners[twin] = name
        return {name: twin for twin, name in owners.items()}

    def _add_by_value(self) -> None:
        twins = [name for name in reversed(self.storages) if self.storages.settled(name) == name]
        groups: defaultdict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (trace, names) in enumerate(
            [(self._reference, self._reals), (self._quantized, twins)]
        ):
            for name in names:
                groups[trace.depth[name], trace.values[name].shape][side].append(name)
        taken = set(self.pairs.values())
        for names, candidates in groups.values():
            if all(name in self.pairs for name in names) or taken.issuperset(candidates):
                continue
            for name, twin in self._mutually_nearest(names, candidates):
                if name not in self.pairs and twin not in taken and self._are_alike(name, twin):
                    self.pairs[name] = twin

    def _mutually_nearest(
        self, names: Sequence[str], twins: Sequence[str]
    ) -> list[tuple[str, str]]:
        ours = np.stack([_sketch(self._reference.values[name]) for name in names])
        theirs = np.stack([_sketch(self._values(twin)) for twin in twins])
        distances = np.stack([np.square(theirs - row).sum(1) for row in ours])
        distances[np.isnan(distances)] = math.inf
        nearest_names = distances.argmin(0)
        return [
            (names[row], twins[column])
            for row, column in enumerate(distances.argmin(1))
            if nearest_names[column] == row
        ]

    def _follow_folded_nodes(self) -> None:
        """A Conv that took in the Relu after it may keep its own name for the Relu's result."""
        for name, twin in list(self.pairs.items()):
            chain = [name]
            for follower in self._reference.followers(name):
                if follower in self.pairs:
                    break
                chain.append(follower)
            if len(chain) > 1:
                del self.pairs[name]
                self.pairs[max(reversed(chain), key=lambda each: self._sqnr(each, twin))] = twin

    def _find_rescaled(self, clipped: Container[str]) -> set[str]:
        """Equalisation scales a tensor's channels and undoes that in the next weights. It differs
        from a fault in just that: the tensors behind those weights are right again."""
        trace, rescaled = self._reference, set()
        # The least SQNR of the next sound tensors; and likewise, but -inf if no weights come first.
        ahead: dict[str, float] = {}
        behind_weights: dict[str, float] = {}
        for name in reversed(trace.depth):
            steps = [(node, out) for node in trace.readers(name) for out in trace.outputs_of(node)]
            ahead[name] = min((ahead[out] for _, out in steps), default=-math.inf)
            behind_weights[name] = min(
                ((ahead if n.name in trace.weighted else behind_weights)[out] for n, out in steps),
                default=-math.inf,
            )
            if (twin := self.pairs.get(name)) is None or name in clipped:
                continue
            sqnr = self._sqnr(name, twin)
            bar = sqnr + _CLEAR_GAIN_DB
            if behind_weights[name] > bar and _fit(trace.values[name], self._values(twin)) > bar:
                rescaled.add(name)
            else:
                ahead[name], behind_weights[name] = sqnr, -math.inf
        return rescaled


def _sketch(values: NDArray[Any]) -> NDArray[np.float64]:
    """Some of the elements; the same ones for each tensor of this size."""
    flat = values.ravel()
    if flat.size > _SKETCH_SIZE:
        flat = flat[np.random.default_rng(0).integers(flat.size, size=_SKETCH_SIZE)]
    return flat.astype(np.float64)


def _fit(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    """The SQNR after the best scale for each channel, along the second axis or the last."""
    best = -math.inf
    for axis in {1, expected.ndim - 1} if expected.ndim > 1 else ():
        if expected.size < _LEAST_CHANNEL_SIZE * expected.shape[axis]:
            continue
        others = tuple(each for each in range(expected.ndim) if each != axis)
        wide = actual.astype(np.float64)
        scales = (wide * expected).sum(others, keepdims=True) / (wide**2).sum(others, keepdims=True)
        energy = Energy()
        energy.add(expected, wide * np.nan_to_num(scales))
        best = max(best, energy.decibels())
    return best
