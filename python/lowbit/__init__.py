"""Quantized neural networks on CPUs: exact, fast, and the same bits everywhere."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from . import _core
from ._builder import GraphBuilder, Value
from ._compatibility.binding import IOBinding
from ._compatibility.replacement import replace_onnxruntime
from ._compatibility.value import OrtValue
from ._core import ThreadPool
from ._cpu import CpuInfo, cpu_info
from ._embedding_bag import EmbeddingBag, pack_embeddings, unpack_embeddings
from ._errors import (
    CancelledError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    LimitExceededError,
    UnsupportedError,
)
from ._language.comparing import compare_language_models
from ._language.context import Context
from ._language.divergence import LanguageQuality
from ._language.generation import Generation
from ._language.model import LanguageModel
from ._language.quantizing import quantize_language_model
from ._language.quantizing.report import LanguageQuantizationReport
from ._language.sampling import Sampler
from ._operators import ChannelAffine, Operator, Plan, Reduction
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._params import Encoding, QuantParams
from ._products import Convolution, MatMul
from ._providers import (
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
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
from ._session import InferenceSession, ModelMetadata, NodeArg, NodeReport
from ._tensor import QuantizedTensor
from ._weight_cache import WeightCacheReport

__version__: str = _core.version()

__all__ = [
    "BudgetError",
    "CancelledError",
    "ChannelAffine",
    "Context",
    "Convolution",
    "CpuInfo",
    "EmbeddingBag",
    "Encoding",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "Generation",
    "GraphBuilder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "LanguageModel",
    "LanguageQuality",
    "LanguageQuantizationReport",
    "LimitExceededError",
    "MatMul",
    "ModelMetadata",
    "NodeArg",
    "NodeReport",
    "Operator",
    "OrtValue",
    "Plan",
    "Quality",
    "QuantParams",
    "QuantizationReport",
    "QuantizedTensor",
    "Reduction",
    "RunOptions",
    "Sampler",
    "SessionOptions",
    "ThreadPool",
    "UnsupportedError",
    "Value",
    "WeightCacheReport",
    "compare_language_models",
    "cpu_info",
    "dequantize_value",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "pack_embeddings",
    "quantize",
    "quantize_language_model",
    "quantize_model",
    "quantize_per_block",
    "quantize_per_channel",
    "quantize_per_tensor",
    "quantize_value",
    "replace_onnxruntime",
    "requantize_value",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "unpack_embeddings",
]


def __getattr__(name: str) -> _ModuleType:
    if name == "torch":  # It needs PyTorch, so it is imported on first use.
        return _import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# Pickles and tracebacks name a class by its module, and the private ones may move.
for _public in map(globals().__getitem__, __all__):
    _public.__module__ = __name__
