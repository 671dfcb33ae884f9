"""Quantized neural networks on CPUs: exact, fast, and the same bits everywhere."""

from . import _core
from ._core import RunOptions, ThreadPool
from ._cpu import CpuInfo, cpu_info
from ._errors import (
    CancelledError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    LimitExceededError,
    UnsupportedError,
)
from ._operators import ChannelAffine, Operator, Plan, Reduction
from ._params import Encoding, QuantParams
from ._products import Convolution, MatMul
from ._quantize import (
    dequantize_value,
    quantize,
    quantize_per_block,
    quantize_per_channel,
    quantize_per_tensor,
    quantize_value,
    requantize_value,
)
from ._quantizer import quantize_model
from ._quantizer.report import BudgetError, Quality, QuantizationReport
from ._session import InferenceSession, NodeArg, NodeReport, SessionOptions
from ._tensor import QuantizedTensor

__version__: str = _core.version()

__all__ = [
    "BudgetError",
    "CancelledError",
    "ChannelAffine",
    "Convolution",
    "CpuInfo",
    "Encoding",
    "Error",
    "FileError",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "LimitExceededError",
    "MatMul",
    "NodeArg",
    "NodeReport",
    "Operator",
    "Plan",
    "Quality",
    "QuantParams",
    "QuantizationReport",
    "QuantizedTensor",
    "Reduction",
    "RunOptions",
    "SessionOptions",
    "ThreadPool",
    "UnsupportedError",
    "cpu_info",
    "dequantize_value",
    "quantize",
    "quantize_model",
    "quantize_per_block",
    "quantize_per_channel",
    "quantize_per_tensor",
    "quantize_value",
    "requantize_value",
]
