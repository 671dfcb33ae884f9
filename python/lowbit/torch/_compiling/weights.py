"""Noticing that weights have changed since a session packed them.

PyTorch counts a tensor's changes, but not those through `.data`, through NumPy or in inference
mode. So each call also reads the weights.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from ... import _core
from .._threads import with_pool


def addresses(weights: Sequence[Tensor]) -> tuple[int, ...]:
    return tuple(map(Tensor.data_ptr, weights))


class Snapshot:
    """The state of some weights. It does not keep them alive, but tells when one is freed."""

    def __init__(
        self, weights: Sequence[Tensor], reads: bool, on_freed: Callable[[int], None]
    ) -> None:
        self._references = [
            weakref.ref(each.untyped_storage(), lambda _, index=index: on_freed(index))  # type: ignore[misc]
            for index, each in enumerate(weights)
        ]
        self._versions = _versions(weights)
        extents = [(each.data_ptr(), _extent(each) if reads else 0) for each in weights]
        digests = partial(_core.fingerprints, np.array(extents, np.uint64).tobytes())
        self._read = partial(with_pool, sum(size for _, size in extents), digests)
        self._digests = self._read()

    def changed(self, weights: Sequence[Tensor]) -> list[int]:
        """Which have changed. `weights` must lie at the addresses of those that were given."""
        versions, digests = _versions(weights), self._read()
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


def _extent(tensor: Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    axes = zip(tensor.stride(), tensor.shape, strict=True)
    last = sum(step * (count - 1) for step, count in axes)
    return (last + 1) * tensor.element_size() if tensor.numel() else 0
