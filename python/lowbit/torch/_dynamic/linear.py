"""In place of `nn.Linear`."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from ..._products import MatMul
from ..._tensor import QuantizedTensor
from .._arrays import to_lowbit
from .._threads import with_pool
from . import matrices
from .matrices import Format, State
from .packed import PackedModule, as_float32, untraced, with_type
from .read_only import ReadOnlyTensor


class Linear(PackedModule):
    """A linear layer with quantized weights. Each row of its input is quantized as it runs."""

    _native: MatMul

    def __init__(self, layer: nn.Linear, form: Format) -> None:
        super().__init__()
        self.out_features, self.in_features = layer.weight.shape
        self._form, self._dtype = form, layer.weight.dtype
        bias = {} if layer.bias is None else {"bias": layer.bias.detach().cpu().float()}
        self._pack(matrices.quantized("weight", layer.weight, form) | bias)

    @property
    def weight(self) -> Tensor:
        """The dequantized weights, to read."""
        shape = self.out_features, self.in_features
        return ReadOnlyTensor(shape, self._dtype, partial(_dequantized, self._native))

    @property
    def bias(self) -> Tensor | None:
        """The bias, to read."""
        bias = self._kept.get("bias")
        return None if bias is None else ReadOnlyTensor(bias.shape, self._dtype, bias.detach)

    def forward(self, input: Tensor) -> Tensor:
        """As for `nn.Linear`, but without a gradient."""
        return untraced(self._multiply, input)

    def extra_repr(self) -> str:
        """The sizes and the format, for printing."""
        return f"in_features={self.in_features}, out_features={self.out_features}, {self._form}"

    def _multiply(self, x: Tensor) -> Tensor:
        call = partial(self._native._native.call, to_lowbit(as_float32(x)))
        result = torch.from_numpy(with_pool(x.numel() * self.out_features, call))
        return with_type(result, x.dtype)

    def _pack(self, state: Mapping[str, Tensor]) -> None:
        shape = self.out_features, self.in_features
        bias = matrices.as_array(state["bias"]) if "bias" in state else None
        weights = matrices.operand("weight", state, shape, self._form)
        self._native = MatMul(weights, bias, transposed=True)
        self._kept = matrices.without_elements(state)

    def _unpack(self) -> State:
        weights = self._native.unpack()
        levels = weights.int_repr() if isinstance(weights, QuantizedTensor) else weights
        return matrices.elements("weight", levels, self._form)


def _dequantized(product: MatMul) -> Tensor:
    weights = product.unpack()
    return torch.from_numpy(
        weights.dequantize() if isinstance(weights, QuantizedTensor) else weights
    )
