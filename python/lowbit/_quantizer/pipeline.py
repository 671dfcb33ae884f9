"""The steps of `quantize_model`, in order."""

import dataclasses
import importlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from .._errors import InvalidArgumentError
from .._files import naming, require_onnx
from .._onnx import loading, saving
from .._onnx.graph import Graph
from .._onnx.nodes import operator, with_inner_nodes
from .._repeatable import RepeatableSession
from .._session import check_arrays
from .branches import never_run
from .budget import layers_to_keep
from .coverage import unsupported_layers
from .equivalence import check_equivalence
from .judge import Judge
from .made_up import made_up_samples
from .mixed import needs_static
from .mode import CalibratedMode, Mode
from .options import MODES, Budget, Options
from .preparation import prepared
from .raw_inputs import folded_mean
from .report import BudgetError, Progress, Quality, QuantizationReport
from .samples import HELD_OUT_EVERY, Samples, read_samples
from .scores import smooth_results
from .shares import CONVOLUTIONS, arithmetic_in_float, multiply_adds, weights_in_float

# More samples than this change a measurement too little to be worth running in every trial.
_JUDGING_SAMPLES = 1000
_NO_SAMPLES = (
    "static int8, the mode for convolutions, needs calibration samples "
    "(--calibration PATH on the command line); dynamic, weight8, weight4 and f16 need none"
)
_CONSTANT_SAMPLES = (
    "the calibration samples are constant, such as all zeros or blank images, so they can neither "
    "set ranges nor measure quality; give real inputs of the model"
)


def quantize(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    calibration: Iterable[Mapping[str, ArrayLike]] | None,
    options: Options,
    budget: Budget,
    progress: Progress,
) -> QuantizationReport:
    source, target = _path(source, "source"), _path(target, "target")
    require_onnx(source, "quantize")
    progress("Loading", 0, 1)
    reference = RepeatableSession(source, threads=options.threads)
    check_arrays(reference.get_inputs() + reference.get_outputs())
    graph, files = loading.load(source, may_be_quantized=True)
    mode = _mode(_first_choice(graph, options, has_samples=calibration is not None))
    graph = prepared(graph, mode)
    is_auto = options.mode == "auto"
    if is_auto and calibration is None and not mode.layers(graph):
        _check_has_no_static_work(graph, mode, {})
    layers, unsupported = _layers(graph, mode, source)
    if calibration is None:
        _check_needs_no_samples(mode, budget)
    progress("Loading", 1, 1)

    with saving.workspace(target, files, options.threads) as workspace:
        real = None
        if calibration is not None:
            real = read_samples(calibration, reference, workspace, progress)
        if real and not real.varied_inputs():
            real = None  # They would pass any model.
        samples = real or made_up_samples(reference, graph, workspace)
        del reference
        progress("Checking the float model", 0, 1)
        change = f"with its functions inlined and in opset {graph.opset}"
        check_equivalence(graph, samples, change, graph.outputs)
        counts = multiply_adds(graph, samples)
        progress("Checking the float model", 1, 1)
        if is_auto and calibration is None:
            _check_has_no_static_work(graph, mode, counts)
        elif is_auto and _is_better_uncalibrated(graph, mode, real, counts):
            mode = _mode(dataclasses.replace(mode.options, mode="dynamic"))
            layers, unsupported = _layers(graph, mode, source)
        if real is None and (isinstance(mode, CalibratedMode) or budget.is_set or budget.metric):
            raise InvalidArgumentError(_CONSTANT_SAMPLES)
        if real is None:
            kept, quality = _keep_by_weights(graph, mode, layers, samples, progress), None
        else:
            budget = dataclasses.replace(budget, floor=MODES[mode.options.mode].floor)
            kept, quality = _keep_by_samples(graph, mode, layers, samples, budget, progress)
        quantized = _without(layers, kept)
        progress("Writing", 0, 1)
        with naming(target, "write"):
            size = workspace.publish(mode.rewritten(graph, quantized), source)
        progress("Writing", 1, 1)
    sizes = sum(file.stat().st_size for file in files), size
    least_sqnr = budget.floor if budget.min_sqnr is None else budget.min_sqnr
    shares = arithmetic_in_float(graph, counts, quantized), weights_in_float(graph, quantized)
    results = tuple(quantized), tuple(kept), quality, *sizes, unsupported, least_sqnr, *shares
    return QuantizationReport(mode.name(quantized), *results)


def _keep_by_samples(
    graph: Graph,
    mode: Mode,
    layers: Sequence[str],
    samples: Samples,
    budget: Budget,
    progress: Progress,
) -> tuple[list[str], Quality | None]:
    """The layers to keep in float, and the quality if some samples set no ranges."""
    held_out, unexercised = samples, []
    if isinstance(mode, CalibratedMode):
        fitting, held_out = samples.split(must_hold_out=budget.is_above_floor)
        unexercised = _unexercised(graph, layers, samples)
        if not (layers := _without(layers, unexercised)):
            raise InvalidArgumentError(_CONSTANT_SAMPLES)
        if not (held_out.varied_inputs() and fitting.varied_inputs()):
            if budget.is_above_floor:
                raise InvalidArgumentError(f"too many of {_CONSTANT_SAMPLES}")
            fitting, held_out = samples, Samples(samples.workspace, [])
        unexercised += never_run(graph, layers, fitting)
        if not (layers := _without(layers, unexercised)):
            raise InvalidArgumentError("no calibration sample takes a branch that holds a layer")
        mode.calibrate(graph, layers, fitting, progress)
        change = "with its constant factors moved into its weights"
        check_equivalence(graph, samples, change, smooth_results(graph, layers))
    else:
        unexercised = [
            x for x in never_run(graph, layers, samples) if mode.loses_a_channel(graph, x)
        ]
        layers = _without(layers, unexercised)
        held_out = mode.learn(graph, layers, samples, progress, are_real=True)
    judging = (held_out or samples).at_most(_JUDGING_SAMPLES)
    unfit = mode.out_of_range(graph, layers, judging, are_real=True)
    if not (others := _without(layers, unfit)):
        raise BudgetError("every layer has values beyond the mode's range; try another mode")
    kept, quality = layers_to_keep(Judge(graph, mode, others, judging, budget), progress)
    return [*unexercised, *unfit, *kept], quality if held_out else None


def _unexercised(graph: Graph, layers: Sequence[str], samples: Samples) -> list[str]:
    """The layers whose ranges the samples do not show, such as those that read only a recurrent
    state that is always zero."""
    varied = samples.varied_inputs()
    unseen = graph.downstream(set(graph.inputs) - varied) - graph.downstream(varied)
    return [layer for layer in layers if graph.node(layer).input[0] in unseen]


def _keep_by_weights(
    graph: Graph, mode: Mode, layers: Sequence[str], made_up: Samples, progress: Progress
) -> list[str]:
    """A made-up sample can only show that values overflow."""
    kept = [layer for layer in layers if mode.loses_a_channel(graph, layer)]
    kept += [x for x in _without(layers, kept) if folded_mean(graph, x) > mode.largest_mean()]
    kept += mode.out_of_range(graph, _without(layers, kept), made_up, are_real=False)
    if not (others := _without(layers, kept)):
        raise BudgetError(
            f'no layer is safe to quantize without samples: each, such as "{kept[0]}", would lose '
            "an input channel or its inputs' variation to rounding, or overflow. "
            "Give calibration samples to measure by "
            "(--calibration PATH on the command line), or try another mode."
        )
    if made_up:
        mode.learn(graph, others, made_up, progress, are_real=False)
        judge = Judge(graph, mode, others, made_up, Budget())
        kept += layers_to_keep(judge, progress)[0]
    return kept


def _without(layers: Sequence[str], others: Iterable[str]) -> list[str]:
    dropped = set(others)
    return [layer for layer in layers if layer not in dropped]


def _path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"the {what} must be a path, not {type(path).__name__}")
    if "\0" in os.fsdecode(path):
        raise InvalidArgumentError(f"the {what}'s path holds a null character")
    return Path(os.fsdecode(path))


def _first_choice(graph: Graph, options: Options, *, has_samples: bool) -> Options:
    if options.mode != "auto":
        return options
    convolves = any(operator(node) in CONVOLUTIONS for node in with_inner_nodes(graph.nodes()))
    return dataclasses.replace(options, mode="mixed" if convolves and has_samples else "dynamic")


def _is_better_uncalibrated(
    graph: Graph, mode: Mode, real: Samples | None, counts: Mapping[str, float]
) -> bool:
    """A few samples serve better to measure a model than to set the ranges of a part of it."""
    are_few = real is None or len(real) < HELD_OUT_EVERY
    is_mixed = isinstance(mode, CalibratedMode)
    return is_mixed and are_few and not needs_static(graph, mode.options.exclude, counts)


def _mode(options: Options) -> Mode:
    module, name = MODES[options.mode].implementation.split(".")
    mode: Mode = getattr(importlib.import_module(f".{module}", __package__), name)(options)
    return mode


def _check_has_no_static_work(graph: Graph, mode: Mode, counts: Mapping[str, float]) -> None:
    if needs_static(graph, mode.options.exclude, counts):
        raise InvalidArgumentError(_NO_SAMPLES)


def _check_needs_no_samples(mode: Mode, budget: Budget) -> None:
    if isinstance(mode, CalibratedMode):
        raise InvalidArgumentError(_NO_SAMPLES)
    if budget.is_set or budget.metric is not None:
        raise InvalidArgumentError("an accuracy budget needs calibration samples to judge by")


def _layers(
    graph: Graph, mode: Mode, source: Path
) -> tuple[list[str], tuple[tuple[str, str], ...]]:
    """Those to quantize, and why each of those that the mode cannot quantize is skipped."""
    excluded = mode.options.exclude
    if unknown := excluded - graph.source_nodes:
        raise InvalidArgumentError(f'cannot exclude "{min(map(str, unknown))}": no such node')
    layers = _without(mode.layers(graph), excluded)
    unsupported = unsupported_layers(graph, mode, layers)
    if not layers:
        if not excluded:
            loading.refuse_quantized(graph.nodes(), source)
        message = f'the model has no layer that the mode "{mode.options.mode}" can quantize'
        message += ", but those that are excluded" if excluded else ""
        examples = {reason: name for name, reason in reversed(unsupported.items())}
        for reason, name in reversed(examples.items()):
            more = sum(each == reason for each in unsupported.values()) - 1
            message += f'; "{name}" is skipped because {reason}'
            message += f", as are {more} more" if more > 1 else ", as is 1 more" * more
        raise InvalidArgumentError(message)
    return layers, tuple(unsupported.items())
