"""Whether a runtime's output is right."""

from functools import cached_property
from pathlib import Path

import numpy as np

from lowbit._timing import cosine

from . import files, runtimes
from .workloads import workload

FLOAT_ERROR, QUANTIZED_ERROR = 1e-4, 0.1
PEER_FLOAT_ERROR, PEER_COSINE = 1e-3, 0.9


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return float("nan")
    return float(np.sqrt(np.square(actual - expected).sum() / np.square(expected).sum()))


class Reference:
    """A file's output in ONNX Runtime with its optimisations off."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._expected = workload(path, runtimes.oracle(path)).result()

    @cached_property
    def _unquantized(self) -> np.ndarray:
        if files.is_float(self._path):
            return self._expected
        return Reference(files.in_form(self._path, "f32"))._expected

    def check_lowbit(self, result: np.ndarray) -> dict[str, float | bool]:
        error = relative_error(result, self._expected)
        right = error <= (FLOAT_ERROR if files.is_float(self._path) else QUANTIZED_ERROR)
        if not right and files.form_of(self._path) == "dynamic":
            cost = relative_error(self._expected, self._unquantized)
            right = error < cost and relative_error(result, self._unquantized) <= 1.02 * cost
        return {"error": error, "cosine": cosine(result, self._expected), "right": right}

    def check_peer(self, result: np.ndarray) -> dict[str, float | bool]:
        """A peer may have quantized the float model in a way of its own, so that counts too."""
        near = max(cosine(result, each) for each in (self._expected, self._unquantized))
        if files.is_float(self._path):
            right = relative_error(result, self._expected) <= PEER_FLOAT_ERROR
        else:
            right = near >= PEER_COSINE
        return {"cosine": near, "right": right}
