"""Noticing that weights have changed since a session packed them.

PyTorch counts a tensor's changes, but not those through `.data`, through NumPy or in inference
mode. So each call also reads the weights: the small ones whole, and a part of each row of the rest.
"""

import weakref
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from ... import _core

_BYTES_READ_WHOLE = 4 << 20
_SHORTEST_ROW = 256
# Quantized weights are replaced whole, and their products are too quick to hide reading each row.
_INTEGER_ROWS_AS_ONE = 16


def addresses(weights: Sequence[Tensor]) -> tuple[int, ...]:
    return tuple(map(Tensor.data_ptr, weights))


class Snapshot:
    """The state of some weights. It does not keep them alive, but tells when one is freed."""

    def __init__(
        self, weights: Sequence[Tensor], check: str, on_freed: Callable[[int], None]
    ) -> None:
        self._references = [
            weakref.ref(each.untyped_storage(), lambda _, index=index: on_freed(index))  # type: ignore[misc]
            for index, each in enumerate(weights)
        ]
        self._versions = _versions(weights)
        self._spans = _spans(weights, check)
        self._digests = _core.fingerprints(self._spans)

    def changed(self, weights: Sequence[Tensor]) -> list[int]:
        """Which have changed. `weights` must lie at the addresses of those that were given."""
        versions, digests = _versions(weights), _core.fingerprints(self._spans)
        if versions == self._versions and digests == self._digests:
            return []
        differ = np.frombuffer(digests, np.uint64) != np.frombuffer(self._digests, np.uint64)
        return [
            int(index) for index in np.flatnonzero(differ | np.not_equal(versions, self._versions))
        ]


def _versions(weights: Sequence[Tensor]) -> list[int]:
    try:
        return [each._version for each in weights]
    except RuntimeError:
        return [-1 if each.is_inference() else each._version for each in weights]


def _spans(weights: Sequence[Tensor], check: str) -> bytes:
    """For each tensor, its address, its bytes, and those of a row or else 0 to read it whole."""
    spans = np.zeros((len(weights), 3), np.uint64)
    budget = _BYTES_READ_WHOLE
    for index in sorted(range(len(weights)), key=lambda index: weights[index].numel()):
        tensor = weights[index]
        if check == "none" or tensor.numel() == 0:
            continue
        axes = [each for each in zip(tensor.stride(), tensor.shape, strict=True) if each[1] > 1]
        size = (1 + sum(step * (count - 1) for step, count in axes)) * tensor.element_size()
        row = max(max(axes, default=(0, 0))[0] * tensor.element_size(), _SHORTEST_ROW)
        row *= 1 if tensor.is_floating_point() else _INTEGER_ROWS_AS_ONE
        budget -= size
        spans[index] = tensor.data_ptr(), size, 0 if budget >= 0 or check == "all" else row
    return spans.tobytes()
