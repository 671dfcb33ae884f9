"""In place of `nn.Embedding` and `nn.EmbeddingBag`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._embedding_bag import EmbeddingBag as Bags
from ..._embedding_bag import pack_embeddings, unpack_embeddings
from ..._errors import InvalidArgumentError
from .._arrays import to_lowbit
from .._threads import with_pool
from .matrices import Format, as_array
from .packed import as_float32, untraced
from .read_only import ReadOnlyTensor

# Reading an element from memory takes about as long as so many multiply-adds.
_WORK_PER_ELEMENT = 8


class _Table(nn.Module):
    """The buffer `table` has FBGEMM's fused rows, or the bytes of float16 ones. It is read in
    place, and as bytes it is safe from `Module.float` and the like."""

    def __init__(self, source: nn.Embedding | nn.EmbeddingBag, form: Format) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = source.weight.shape
        self.padding_idx = source.padding_idx
        self._bits, self._dtype = form.bits, source.weight.dtype
        rows = source.weight.detach().cpu().float()
        if form.bits == 16:
            table = rows.clamp(-65504, 65504).half().contiguous().view(torch.uint8)
        else:
            if form.bits == 4 and self.embedding_dim % 2:
                rows = torch.cat([rows, rows[:, -1:]], 1)  # Rows are whole bytes.
            table = torch.from_numpy(pack_embeddings(as_array(rows), form.bits))
        self.register_buffer("table", table)

    @property
    def weight(self) -> Tensor:
        """The dequantized table, to read."""
        shape = self.num_embeddings, self.embedding_dim
        return ReadOnlyTensor(shape, self._dtype, self._dequantized)

    def extra_repr(self) -> str:
        """The sizes and the format, for printing."""
        return f"{self.num_embeddings}, {self.embedding_dim}, bits={self._bits}"

    def _dequantized(self) -> Tensor:
        if self._bits == 16:
            return self.table.view(torch.float16)
        rows = torch.from_numpy(unpack_embeddings(as_array(self.table), self._bits))
        return rows[:, : self.embedding_dim]

    def _combine(
        self, indices: Tensor, offsets: Tensor | None, weights: Tensor | None, **options: Any
    ) -> Tensor:
        # The operator only refers to the table, so a new one costs little and is never stale.
        if self._bits == 16:
            bags = Bags(to_lowbit(self.table.view(torch.float16)), **options)
        else:
            bags = Bags(to_lowbit(self.table), bits=self._bits, **options)
        if weights is not None:
            weights = as_float32(weights, "per_sample_weights")
        starts, factors = (None if each is None else to_lowbit(each) for each in (offsets, weights))
        call = partial(bags._native.call, to_lowbit(indices), starts, factors, None)
        work = indices.numel() * self.embedding_dim * _WORK_PER_ELEMENT
        rows = torch.from_numpy(with_pool(work, call))
        if rows.shape[-1] != self.embedding_dim:
            rows = rows[..., : self.embedding_dim].contiguous()
        return rows.to(self._dtype)


class Embedding(_Table):
    """`nn.Embedding` with a quantized table."""

    def forward(self, input: Tensor) -> Tensor:
        """As for `nn.Embedding`, but without a gradient."""
        rows = untraced(self._combine, input.reshape(-1, 1), None, None)
        return rows.view(*input.shape, self.embedding_dim)


class EmbeddingBag(_Table):
    """`nn.EmbeddingBag` with a quantized table."""

    def __init__(self, source: nn.EmbeddingBag, form: Format) -> None:
        super().__init__(source, form)
        self.mode, self.include_last_offset = source.mode, source.include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """As for `nn.EmbeddingBag`, but without a gradient."""
        return untraced(self._bags, input, offsets, per_sample_weights)

    def _bags(self, indices: Tensor, offsets: Tensor | None, weights: Tensor | None) -> Tensor:
        if indices.dim() != (2 if offsets is None else 1):
            raise InvalidArgumentError(
                f"the input has shape {list(indices.shape)}, but must be a vector with offsets, "
                "or a matrix without"
            )
        return self._combine(
            indices,
            offsets,
            weights,
            mode=self.mode,
            include_last_offset=self.include_last_offset and offsets is not None,
            padding_index=self.padding_idx,
        )
