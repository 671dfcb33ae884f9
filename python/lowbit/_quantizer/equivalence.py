"""Checking that the rewrites before quantization have not changed what a model computes."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import plain
from .._errors import Error, FileError, LimitExceededError, UnsupportedError
from .._onnx.graph import Graph
from .._onnx.nodes import is_quantized
from .quality import Energy
from .samples import Samples

_SAMPLES = 2
# The two forms round differently: in the last bits of f32, or of any 16-bit type.
_LEAST_SQNR, _LEAST_16_BIT_SQNR = 40, 25
# In a source that is partly quantized, such a bit can move a value to the next level.
_LEAST_QUANTIZED_SQNR = 15
_LEAST_EQUAL_SHARE = 0.98


def check_equivalence(
    graph: Graph, samples: Samples, change: str, outputs: Collection[str]
) -> None:
    """`samples` hold the source's outputs, of which these are compared. `change` says what was done
    to the graph."""
    try:
        fault = _first_fault(graph, samples.at_most(_SAMPLES), outputs)
    except (FileError, LimitExceededError):
        raise
    except Error as error:
        fault = f"it does not run ({error})"
    if fault:
        raise UnsupportedError(f"the model cannot be quantized in this mode: {change}, {fault}")


def _first_fault(graph: Graph, samples: Samples, outputs: Collection[str]) -> str | None:
    session = samples.workspace.session(graph)
    types = (graph.dtype(name) for name in (*graph.constants, *graph.inputs, *graph.outputs))
    is_narrow = any(dtype is not None and dtype.name.endswith("float16") for dtype in types)
    least = _LEAST_16_BIT_SQNR if is_narrow else _LEAST_SQNR
    if any(map(is_quantized, graph.nodes())):
        least = _LEAST_QUANTIZED_SQNR
    for feeds, expected in zip(samples.feeds(), samples.expected(), strict=True):
        results = map(plain, session.run(list(expected), feeds))
        for (name, wanted), result in zip(expected.items(), results, strict=True):
            if name in outputs and not _are_alike(wanted, result, least):
                return f'its output "{name}" changes'
    return None


def _are_alike(expected: NDArray[Any], actual: NDArray[Any], least_sqnr: float) -> bool:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    if expected.dtype.kind != "f":
        return bool(np.count_nonzero(expected == actual) >= _LEAST_EQUAL_SHARE * expected.size)
    energy = Energy()
    energy.add(expected, actual)
    return energy.decibels() >= least_sqnr
