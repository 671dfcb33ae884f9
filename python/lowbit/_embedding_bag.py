"""Embedding bags, and the fused rows of their tables."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arguments import array_of, choice, integer, reals
from ._core import ThreadPool
from ._operators import Reduce
from ._tensor import core_input

BagMode = Literal["sum", "mean", "max"]


class EmbeddingBag:
    """Combines the rows of a table that each bag of indices names, like PyTorch's `EmbeddingBag`.

    It releases the GIL while it runs, and many threads may call one at once.
    """

    def __init__(
        self,
        table: ArrayLike,
        mode: BagMode = "sum",
        *,
        bits: int | None = None,
        include_last_offset: bool = False,
        padding_index: int | None = None,
        remapping: ArrayLike | None = None,
        output: DTypeLike = np.float32,
    ) -> None:
        """`table` is read in place, and may be a `numpy.memmap`. It is a matrix of float32 or
        float16, or the uint8 rows that `pack_embeddings` gives for `bits`.

        - `include_last_offset`: the offsets end with one more, where the last bag ends.
        - `padding_index`: an index that is left out, and does not count for a mean.
        - `remapping`: for a pruned table, the row of each index, or -1 for a row of zeros.
        - `output`: float32 or float16.
        """
        choice(mode, get_args(BagMode), "the mode")
        self._native = _core.EmbeddingBag(
            core_input(reals(table, "the table")),
            get_args(Reduce).index(mode),
            0 if bits is None else integer(bits, "bits", bits=32),
            bool(include_last_offset),
            None if padding_index is None else integer(padding_index, "padding_index"),
            None if remapping is None else _indices(remapping, "the remapping"),
            output,
        )

    @property
    def columns(self) -> int:
        """The length of a result."""
        return self._native.columns()

    def __call__(
        self,
        indices: ArrayLike,
        offsets: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        out: NDArray[Any] | None = None,
        pool: ThreadPool | None = None,
    ) -> NDArray[Any]:
        """Gives [bags, columns]. A bag without rows gives zeros.

        `indices` and `offsets` are int32 or int64 vectors, and each offset is where a bag begins.
        Without offsets, the last axis of `indices` holds each bag. For a sum, `weights` may give a
        factor for each index. `out` may be some columns of a wider matrix.
        """
        return self._native.call(
            _indices(indices, "the indices"),
            None if offsets is None else _indices(offsets, "the offsets"),
            None if weights is None else reals(weights, "the weights"),
            out,
            pool,
        )


def pack_embeddings(
    table: ArrayLike, bits: int, *, pool: ThreadPool | None = None
) -> NDArray[np.uint8]:
    """Quantizes each row of a float matrix to 8, 4 or 2 bits, with its own scale and bias.

    The result has the bytes of FBGEMM's and PyTorch's fused rows.
    """
    return _core.pack_embeddings(reals(table, "the table"), integer(bits, "bits", bits=32), pool)


def unpack_embeddings(
    packed: ArrayLike, bits: int, *, pool: ThreadPool | None = None
) -> NDArray[np.float32]:
    """The values of the rows that `pack_embeddings` gives."""
    return _core.unpack_embeddings(packed, integer(bits, "bits", bits=32), pool)


def _indices(values: ArrayLike, what: str) -> ArrayLike:
    """Python's own lists as int64, also if they are empty. An array keeps its type."""
    return array_of(values, np.int64, what) if isinstance(values, list | tuple) else values
