"""The measurements that need C++: the core's limits, and a run without Python's overhead.

`make bench` builds the library beside this file.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

import lowbit

_FILE = Path(__file__).with_name("lowbit_probes.so")
_STEPS = 200_000


@dataclass(frozen=True)
class Loop:
    run: Callable[[], object]
    amount: float
    """The operations that a call does, or the bytes that it reads."""


@cache
def _library() -> ctypes.CDLL:
    if not _FILE.exists():
        raise FileNotFoundError(f"{_FILE.name} is not built; `make bench` builds it")
    library = ctypes.CDLL(str(_FILE))
    text, size, real = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_double
    array = np.ctypeslib.ndpointer(flags="C")
    for function, result, arguments in (
        (library.multiply_add, real, [text, text, size]),
        (library.read_lines, ctypes.c_uint64, [array, size]),
        (library.seconds_a_run, real, [text, size, ctypes.c_int, array, array, size, size]),
        (library.seconds_a_product, None, [array, ctypes.c_int, array, array, size, size, array]),
    ):
        function.restype, function.argtypes = result, arguments
    return library


def arithmetic(precision: str) -> Loop:
    """Multiply-adds on registers alone, in "int8" or "f32", with the back end's instructions."""
    isa = lowbit.cpu_info().isa
    run = partial(_library().multiply_add, isa.encode(), precision.encode(), _STEPS)
    return Loop(run, run())


def can_measure_limits() -> bool:
    return _FILE.exists() and arithmetic("f32").amount > 0


def reading(size: int) -> Loop:
    """A pass over `size` bytes, which the caches hold as much of as of any data of that size."""
    return Loop(partial(_library().read_lines, np.ones(size, np.uint8), size), size)


def time_model(model: bytes, x: np.ndarray, threads: int, runs: int) -> tuple[float, np.ndarray]:
    """The mean seconds of a run, and the output. "x" and the output are f32 rows of one size."""
    y = np.zeros_like(x)
    return _library().seconds_a_run(model, len(model), threads, x, y, x.size, runs), y


def time_product(
    weights: np.ndarray, x: np.ndarray, threads: int, runs: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean seconds and the result of a plan, of `run_into` and of `run`, for `x @ weights`."""
    seconds, y = np.zeros(3), np.zeros((3, x.size), np.float32)
    _library().seconds_a_product(weights, threads, x, y, x.size, runs, seconds)
    return seconds, y
