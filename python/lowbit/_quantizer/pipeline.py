"""The steps of `quantize_model`, in order."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from .._errors import InvalidArgumentError
from .._files import naming
from .._session import InferenceSession
from . import loading, saving
from .budget import Search
from .dynamic import DynamicMode
from .graph import Graph, operator
from .half import HalfMode
from .mode import CalibratedMode, Mode
from .options import Budget, Options
from .report import Progress, QuantizationReport
from .samples import read_samples
from .static import StaticMode
from .weight_only import WeightOnlyMode

MODES: dict[str, Callable[[Options], Mode]] = {
    "static": StaticMode,
    "dynamic": DynamicMode,
    "weight8": WeightOnlyMode,
    "weight4": WeightOnlyMode,
    "f16": HalfMode,
}

# More samples than this change a measurement too little to be worth running in every trial.
_JUDGING_SAMPLES = 1000


def quantize(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    calibration: Iterable[Mapping[str, ArrayLike]] | None,
    options: Options,
    budget: Budget,
    progress: Progress,
) -> QuantizationReport:
    source, target = _path(source, "source"), _path(target, "target")
    progress("Loading", 0, 1)
    reference = InferenceSession(source, threads=options.threads)
    graph, files = loading.load(source)
    mode = _mode(graph, options, budget, has_samples=calibration is not None)
    graph = loading.with_opset(graph, mode.opset())
    layers = _layers(graph, mode)
    progress("Loading", 1, 1)

    def rewritten(chosen: Sequence[str]) -> Graph:
        result = graph.copy()
        mode.rewrite(result, chosen)
        return result

    with saving.workspace(target, files, options.threads) as workspace:
        kept: list[str] = []
        quality = None
        if calibration is not None:
            samples = read_samples(calibration, reference, workspace, progress)
            del reference
            if isinstance(mode, CalibratedMode):
                fitting, samples = samples.split(must_hold_out=budget.is_set)
                mode.calibrate(graph, layers, fitting, workspace, progress)
            if samples:
                kept, quality = Search(
                    layers,
                    lambda chosen: workspace.session(rewritten(chosen)),
                    samples.at_most(_JUDGING_SAMPLES),
                    budget,
                    progress,
                ).run()
        quantized = tuple(layer for layer in layers if layer not in kept)
        progress("Writing", 0, 1)
        with naming(target, "write"):
            size = workspace.publish(rewritten(quantized), source)
        progress("Writing", 1, 1)
    source_size = sum(file.stat().st_size for file in files)
    return QuantizationReport(mode.options.mode, quantized, tuple(kept), quality, source_size, size)


def _path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"the {what} must be a path, not {type(path).__name__}")
    if "\0" in os.fsdecode(path):
        raise InvalidArgumentError(f"the {what}'s path holds a null character")
    return Path(os.fsdecode(path))


def _is_convolutional(graph: Graph) -> bool:
    """A transformer may start with a convolution, and a CNN may end with a few products."""
    kinds = [operator(node) for node in graph.nodes()]
    convolutions = sum(kind in ("Conv", "ConvTranspose") for kind in kinds)
    return convolutions > 0 and 2 * convolutions >= sum(k in ("MatMul", "Gemm") for k in kinds)


def _mode(graph: Graph, options: Options, budget: Budget, *, has_samples: bool) -> Mode:
    if options.mode == "auto":
        name = "static" if _is_convolutional(graph) else "dynamic"
        options = dataclasses.replace(options, mode=name)
    mode = MODES[options.mode](options)
    if not has_samples and isinstance(mode, CalibratedMode):
        raise InvalidArgumentError(
            "static int8, the mode for convolutions, needs calibration samples "
            "(--calibration PATH on the command line); the other modes need none"
        )
    if not has_samples and (budget.is_set or budget.metric is not None):
        raise InvalidArgumentError("an accuracy budget needs calibration samples to judge by")
    return mode


def _layers(graph: Graph, mode: Mode) -> list[str]:
    excluded = mode.options.exclude
    if unknown := excluded - {node.name for node in graph.nodes()}:
        raise InvalidArgumentError(f'cannot exclude "{min(map(str, unknown))}": no such node')
    layers = [layer for layer in mode.layers(graph) if layer not in excluded]
    if not layers:
        raise InvalidArgumentError(
            f'the model has no layer that the mode "{mode.options.mode}" can quantize'
            + (", but those that are excluded" if excluded else "")
        )
    return layers
