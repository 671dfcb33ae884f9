"""Quantized neural networks on CPUs: exact, fast, and the same bits everywhere."""

# ruff: noqa: E402
import os
import sys

# Until the library defines Session, its symbols must be bound lazily.
_flags = sys.getdlopenflags()
sys.setdlopenflags(os.RTLD_LAZY)
from . import _core

sys.setdlopenflags(_flags)

from ._cpu import CpuInfo, cpu_info
from ._errors import (
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    LimitExceededError,
    UnsupportedError,
)
from ._session import InferenceSession, NodeArg, NodeReport, SessionOptions

__version__: str = _core.version()

__all__ = [
    "CpuInfo",
    "Error",
    "FileError",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "LimitExceededError",
    "NodeArg",
    "NodeReport",
    "SessionOptions",
    "UnsupportedError",
    "cpu_info",
]
