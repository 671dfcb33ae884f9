"""FBGEMM, oneDNN and PyTorch's own kernels: channels last, with weights packed beforehand."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from . import cases
from .cases import Call

torch.set_num_threads(1)
torch.set_grad_enabled(False)
warnings.filterwarnings("ignore", message=".*quantized tensor.*deprecated")

QUANTIZED_ENGINES = {"FBGEMM": "fbgemm", "oneDNN": "onednn"}


def tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).clone()  # PyTorch aligns its own memory.


def channels_last(array: np.ndarray) -> torch.Tensor:
    return tensor(array).movedim(-1, 1)


def call(library: str, run: partial, *, image: bool = False) -> Call:
    def result() -> np.ndarray:
        y = run()
        y = y.int_repr() if y.is_quantized else y
        return (y.permute(0, 2, 3, 1) if image else y).numpy()

    return Call(library, run, result)


def int8_calls(case: cases.Int8Convolution, pack: Callable, multiply: Callable) -> Iterator[Call]:
    x = torch._make_per_tensor_quantized_tensor(
        channels_last(case.x), case.x_scale, case.x_zero_point
    )
    scales = tensor(case.weight_scales)
    zero_points = torch.zeros(case.outputs, dtype=torch.int64)
    weights = torch._make_per_channel_quantized_tensor(
        channels_last(case.weights).contiguous(), scales.double(), zero_points, 0
    )
    bias = tensor(case.integer_bias) * scales * case.x_scale
    for library, engine in QUANTIZED_ENGINES.items():
        torch.backends.quantized.engine = engine
        run = partial(multiply, x, pack(weights, bias), case.y_scale, case.y_zero_point)
        yield call(library, run, image=bool(case.kernel))


def int8_convolution(case: cases.Int8Convolution) -> Iterator[Call]:
    def pack(weights: torch.Tensor, bias: torch.Tensor) -> object:
        window = case.strides, case.padding, case.dilations, case.groups
        return torch.ops.quantized.conv2d_prepack(weights, bias, *window)

    return int8_calls(case, pack, torch.ops.quantized.conv2d.new)


def int8_product(case: cases.Int8Product) -> Iterator[Call]:
    return int8_calls(case, torch.ops.quantized.linear_prepack, torch.ops.quantized.linear.default)


def float_convolution(case: cases.FloatConvolution) -> Iterator[Call]:
    x, window = channels_last(case.x), (case.padding, case.strides, case.dilations, case.groups)
    weights = torch.ops.mkldnn._reorder_convolution_weight(
        channels_last(case.weights).contiguous(), *window, list(x.shape)
    )
    convolve = torch.ops.mkldnn._convolution_pointwise.default
    run = partial(convolve, x, weights, tensor(case.bias), *window, "none", [], "")
    yield call("oneDNN", run, image=True)


def channel_affine(case: cases.ChannelAffine) -> Iterator[Call]:
    x, scale, bias = tensor(case.x), tensor(case.scale), tensor(case.bias)
    yield call("PyTorch", partial(torch.addcmul, bias, x, scale, out=torch.empty_like(x)))
    statistics = torch.zeros(case.channels), torch.ones(case.channels)
    normalise = partial(torch.nn.functional.batch_norm, eps=1e-12)
    run = partial(normalise, channels_last(case.x), *statistics, scale, bias)
    yield call("PyTorch", run, image=True)


def reduce_sum(case: cases.Sum) -> Iterator[Call]:
    y = torch.empty(case.expected().shape)
    yield call("PyTorch", partial(torch.sum, tensor(case.x), case.axes, True, out=y))


def parameters(case: cases.Conversion) -> tuple:
    if case.axis is None:
        return case.scales.item(), case.zero_points.item()
    return tensor(case.scales).double(), tensor(case.zero_points).long(), case.axis


def quantize(case: cases.Quantize) -> Iterator[Call]:
    function = torch.quantize_per_tensor if case.axis is None else torch.quantize_per_channel
    yield call("PyTorch", partial(function, tensor(case.x), *parameters(case), torch.quint8))


def dequantize(case: cases.Dequantize) -> Iterator[Call]:
    make = torch._make_per_tensor_quantized_tensor
    if case.axis is not None:
        make = torch._make_per_channel_quantized_tensor
    yield call("PyTorch", partial(torch.dequantize, make(tensor(case.x), *parameters(case))))
