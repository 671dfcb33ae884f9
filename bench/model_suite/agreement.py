"""How far a runtime's output is from the float model's, and how far it may be.

In a quantized model, one rounding that falls the other way changes all later ones. So exact runs
differ, and their errors too: severalfold for a model with two outputs. That spread is measured, by
running the file again with the last bits of its floats changed.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from . import files, runtimes
from .workloads import workload

FLOAT_ERROR, MARGIN = 1e-4, 1.1
EXACT_RUNS = 5


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return float("nan")
    return float(np.sqrt(np.square(actual - expected).sum() / np.square(expected).sum()))


def most_error(exact_errors: Sequence[float]) -> float:
    """Beyond this, a result is clearly further from the float model's than an exact one."""
    least, most = min(exact_errors), max(exact_errors)
    return MARGIN * most + 2 * (most - least) + FLOAT_ERROR


def nudged_models(path: Path) -> Iterator[bytes]:
    """The file as it is, then with its scales and other floats a few bits smaller each time."""
    import onnx

    model = onnx.load(path)
    floats = [each for each in model.graph.initializer if each.data_type == onnx.TensorProto.FLOAT]
    for _ in range(EXACT_RUNS):
        yield model.SerializeToString()
        for tensor in floats:
            values = onnx.numpy_helper.to_array(tensor) * np.float32(1 - 2**-22)
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(values), tensor.name))


def _kept(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Exact runs are slow, so what they give for a file is saved beside it."""
    kept = path.parent / "exact" / f"{path.stem}.npy"
    sources = path, files.in_form(path, "f32"), files.inputs_of(path)
    if not kept.exists() or any(kept.stat().st_mtime < each.stat().st_mtime for each in sources):
        kept.parent.mkdir(exist_ok=True)
        np.save(draft := kept.with_suffix(".draft.npy"), compute())
        draft.replace(kept)
    return np.load(kept)


class Reference:
    """The float model's output, and the errors of exact runs of one of its files."""

    def __init__(self, path: Path) -> None:
        source = files.in_form(path, "f32")
        self._float = _kept(source, lambda: workload(source, runtimes.exact(source)).result())
        self.exact_errors = [0.0]
        if not files.is_float(path):
            self.exact_errors = _kept(path, lambda: self._exact_errors(path)).tolist()

    def error(self, result: np.ndarray) -> float:
        return relative_error(result, self._float)

    def _exact_errors(self, path: Path) -> np.ndarray:
        runs = (runtimes.exact(path, model) for model in nudged_models(path))
        return np.array([self.error(workload(path, run).result()) for run in runs])
