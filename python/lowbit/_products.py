"""Convolution and matrix product, with packed weights."""

import math
from collections.abc import Iterable
from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arguments import array_of, choice, integer, integers, number
from ._operators import Operator
from ._params import Encoding, core_encoding
from ._tensor import Operand, QuantizedTensor, core_input, from_core

Layout = Literal["krsc", "kcrs", "gkrsc", "grsck"]


class ProductOptions(TypedDict, total=False):
    """The keyword arguments that Convolution and MatMul share; the first explains them."""

    groups: int
    input: Encoding | DTypeLike
    output: Encoding | DTypeLike
    weight_scales: ArrayLike
    weight_zero_points: ArrayLike
    min: float
    max: float
    plain_sums: bool


class _Product(Operator):
    _native: _core.Convolution | _core.MatMul

    def unpack(self) -> QuantizedTensor | NDArray[Any]:
        """A copy of the weights as they were given."""
        return from_core(self._native.unpack())


class Convolution(_Product):
    """Dense, grouped or depthwise convolution of channels-last input: [batch, spatial..., C]."""

    def __init__(
        self,
        weights: Operand,
        bias: Operand | None = None,
        *,
        strides: int | Iterable[int] = 1,
        dilations: int | Iterable[int] = 1,
        padding: int | Iterable[int] = 0,
        layout: Layout = "krsc",
        **options: Unpack[ProductOptions],
    ) -> None:
        """Packs the weights, which are not needed afterwards.

        `layout` names their axes: g for groups, k for output channels, r and s for the kernel, c
        for a group's input channels. ONNX and PyTorch use "kcrs". `padding` lists all beginnings,
        then all ends. `bias` is real, or int32 in units of the input's scale times the weights'.

        The further options are:
        - `groups`.
        - `input`: an 8-bit `Encoding` with 8-bit weights; else float32, the default, or float16.
        - `output`: float32, the default, or float16. With 8-bit weights also an 8-bit `Encoding`,
          or int32 for the sums.
        - `weight_scales`, `weight_zero_points`: for plain 8-bit weights; one value, one a group, or
          one an output channel.
        - `min`, `max`: the output's range, in real units or those of the sums. `min=0` is a ReLU.
        - `plain_sums`: for int32 output, `sum(x * w)` with no zero point subtracted.
        """
        window = {"strides": strides, "dilations": dilations, "padding": padding}
        self._native = _core.Convolution(
            core_input(weights),
            None if bias is None else core_input(bias),
            _product_options(options),
            choice(layout, get_args(Layout), "the layout"),
            tuple(
                integers(value, name) if isinstance(value, Iterable) else integer(value, name)
                for name, value in window.items()
            ),
        )


class MatMul(_Product):
    """The product of an input [..., K] and constant weights, which gives [..., N]."""

    def __init__(
        self,
        weights: Operand,
        bias: Operand | None = None,
        *,
        transposed: bool = False,
        quantize_input: bool = True,
        input_scale_per_call: bool = False,
        **options: Unpack[ProductOptions],
    ) -> None:
        """`weights` are [K / groups, N], or if `transposed`, [N, K / groups] as in PyTorch.

        They are float32, float16 or bfloat16, or integers of 8, 4 or 2 bits. A QuantizedTensor may
        have a scale for each output channel, or for each block along K.

        With integer weights, each row of a float input is quantized to 8 bits as it runs.
        `quantize_input=False` gives the slower float product with the dequantized weights instead.
        With `input_scale_per_call`, each call takes a QuantizedTensor of the 8-bit type `input`,
        and uses its scale and zero point, of which each row may have its own.

        `bias` and the further options are as for `Convolution`.
        """
        self._native = _core.MatMul(
            core_input(weights),
            None if bias is None else core_input(bias),
            _product_options(options),
            bool(transposed),
            bool(quantize_input),
            bool(input_scale_per_call),
        )


def _product_options(options: ProductOptions) -> dict[str, object]:
    for name in options:
        if name not in ProductOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
    scales = array_of(options.get("weight_scales", ()), np.float32, "weight_scales")
    zero_points = array_of(options.get("weight_zero_points", ()), np.int64, "weight_zero_points")
    return {
        "groups": integer(options.get("groups", 1), "groups"),
        "input": core_encoding(options.get("input", np.float32)),
        "output": core_encoding(options.get("output", np.float32)),
        "weight_scales": scales.ravel().tolist(),
        "weight_zero_points": integers(zero_points.flat, "weight_zero_points", bits=32),
        "min": number(options.get("min", -math.inf), "min"),
        "max": number(options.get("max", math.inf), "max"),
        "plain_sums": bool(options.get("plain_sums", False)),
    }
