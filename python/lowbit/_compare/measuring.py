"""Running samples through both models, and keeping only sums."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import plain, plain_type
from .._errors import InvalidArgumentError
from .._onnx import loading
from .._onnx.saving import Arrays, Workspace
from .._onnx.tapped import Cut, Tapped
from .._quantizer.quality import Agreement, Energy
from .._quantizer.scores import holds_classes
from .._quantizer.static.equalization import equalized_like
from .._quantizer.static.functions import within
from .._session import InferenceSession, NodeArg, NodeReport, dtype_of
from .advice import Adviser
from .effects import Effects
from .layers import Boundary, find_layers
from .report import Advice, Comparison, Effect, Layer, Output
from .trace import Trace

_PROFILED_RUNS = 10
# Less than this share of a signal is only the rounding of f32.
_FLOAT_NOISE = 1e-10


@dataclass
class _LayerSums:
    boundary: Boundary
    own: Energy = field(default_factory=Energy)
    so_far: Energy = field(default_factory=Energy)
    clipped: int = 0
    count: int = 0

    def visible(
        self, expected: NDArray[Any], stored: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Both models' values, as far as their readers tell them apart."""
        actual, tails = self.boundary.storage.decode(stored), self.boundary.tails
        if tails is None or (clipped := within(expected, tails)) is expected:
            return expected, actual
        return clipped, np.asarray(np.clip(actual, *tails))

    def culprit(self, expected: NDArray[Any], own: Energy) -> str:
        """The layer whose exclusion removes most of this error."""
        layer, rounding = self.boundary, Energy()
        if layer.reader and layer.name == layer.writer:
            rounding.add(*self.visible(expected, layer.storage.encode(expected)))
            return layer.reader if 2 * rounding.noise > own.noise else layer.name
        return layer.reader or layer.writer or layer.name

    def count_clipped(self, values: NDArray[Any]) -> None:
        if limits := self.boundary.limits:
            self.clipped += int(np.count_nonzero((values < limits[0]) | (values > limits[1])))
            self.count += values.size

    def result(self, profile: Sequence[NodeReport]) -> Layer:
        layer = self.boundary
        nodes = [node for node in profile if node.name in layer.node_names]
        return Layer(
            layer.name,
            layer.operators,
            layer.tensor,
            layer.twin,
            max(nodes, key=_weight).precision if nodes else None,
            self.own.decibels(),
            self.so_far.decibels(),
            self.clipped / self.count if self.count else None,
            sum(node.seconds for node in nodes) if nodes else None,
        )


def _weight(node: NodeReport) -> tuple[bool, float]:
    """A layer runs in the precision of the node that does its work, not of its conversions."""
    return not node.op.startswith(("Quantize", "Dequantize", "Cast", "Transpose")), node.operations


class _Layers:
    """Both models twice: whole, for the error so far, and cut up, for each layer's own."""

    def __init__(
        self,
        paths: Sequence[Path],
        feeds: Sequence[Arrays],
        aliases: Mapping[str, str],
        first_output: NDArray[Any],
        threads: int,
    ) -> None:
        ours, theirs = loading.load(paths[0])[0], loading.load(paths[1], may_be_quantized=True)[0]
        self.has_classes = holds_classes(ours, ours.outputs[0], first_output)
        ours = equalized_like(ours, theirs)
        with tempfile.TemporaryDirectory(prefix="lowbit-") as folder:
            workspace = Workspace(Path(folder), Path(folder), (), threads)
            trace = Trace(ours, feeds[0], workspace)
            boundaries, self.unmatched = find_layers(
                trace, Trace(theirs, feeds[1], workspace), aliases
            )
            self._adviser = Adviser(ours, theirs, trace.weighted)
            del trace
            tensors = {each.tensor: each.example for each in boundaries}
            twins = {each.twin: each.storage.encode(each.example) for each in boundaries}
            self._whole = Tapped(ours, tensors, workspace), Tapped(theirs, twins, workspace)
            self._cut = Cut(ours, tensors, workspace), Cut(theirs, twins, workspace)
            self._effects = Effects(ours, boundaries, workspace)
        self.sums = [_LayerSums(each) for each in boundaries]

    def add(self, feeds: Arrays, twin_feeds: Arrays) -> None:
        expected, actual = self._whole[0].run(feeds), self._whole[1].run(twin_feeds)
        # Both layers get an input as the quantized one receives it: rounded. So each rounding
        # counts once, for the layer that does it.
        rounded, stored = dict(feeds), dict(twin_feeds)
        for sums in self.sums:
            layer, values = sums.boundary, expected[sums.boundary.tensor]
            visible = sums.visible(values, actual.pop(layer.twin))
            sums.so_far.add(*visible)
            sums.count_clipped(visible[0])
            stored[layer.twin] = layer.storage.encode(values)
            decoded = layer.storage.decode(stored[layer.twin])
            rounded[layer.tensor] = decoded.astype(values.dtype, copy=False)
        expected, actual = feeds | self._cut[0].run(rounded), self._cut[1].run(stored)
        del rounded, stored
        errors: defaultdict[str, Arrays] = defaultdict(dict)
        sizes: defaultdict[str, float] = defaultdict(float)
        for sums in self.sums:
            layer, own = sums.boundary, Energy()
            wanted, made = sums.visible(expected.pop(layer.tensor), actual.pop(layer.twin))
            own.add(wanted, made)
            sums.own = Energy(sums.own.signal + own.signal, sums.own.noise + own.noise)
            has_error = own.noise_share() > _FLOAT_NOISE and wanted.shape == made.shape
            if has_error and self._effects.wants_more:
                culprit = sums.culprit(wanted, own)
                errors[culprit][layer.tensor] = np.where(made == wanted, 0, made - wanted)
                sizes[culprit] += own.noise_share()
        if self._effects.wants_more:
            self._effects.add(feeds, errors, sizes)

    def conclusions(self) -> tuple[list[Effect], Advice | None]:
        effects = self._effects.result()
        return effects, self._adviser.advice(effects)


@dataclass
class _OutputSums:
    value: NodeArg
    energy: Energy = field(default_factory=Energy)

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        if expected.dtype.kind == "f":
            if np.isnan(expected).any():
                name = self.value.name
                raise InvalidArgumentError(f'the float model\'s output "{name}" holds NaN')
            self.energy.add(expected, actual)

    def result(self, agreement: float | None) -> Output:
        sqnr = self.energy.decibels() if _is_float(self.value) else None
        return Output(self.value.name, sqnr, agreement)


def compare(
    paths: Sequence[Path], sessions: Sequence[InferenceSession], samples: Iterable[Arrays]
) -> Comparison:
    """The float model comes first in `paths` and `sessions`. There must be a sample."""
    ours, theirs = sessions
    inputs = _counterparts("input", ours.get_inputs(), theirs.get_inputs(), paths)
    outputs = _counterparts("output", _outputs_of(ours), _outputs_of(theirs), paths)
    sources = _counterparts("input", theirs.get_inputs(), ours.get_inputs(), paths[::-1])
    output_sums = [_OutputSums(value) for value in _outputs_of(ours)]
    agreement, layers = Agreement(), None
    with np.errstate(all="ignore"):
        for feeds in samples:
            twin_feeds = _for_inputs(theirs, (feeds[name] for name in sources.values()))
            runs = ours.run(outputs, feeds), theirs.run(outputs.values(), twin_feeds)
            results = [list(map(plain, arrays)) for arrays in runs]
            for sums, expected, actual in zip(output_sums, *results, strict=True):
                sums.add(expected, actual)
            agreement.add(results[0][0], results[1][0])
            if layers is None:
                profile = theirs.profile(twin_feeds, _PROFILED_RUNS)
                layers = _Layers(
                    paths, (feeds, twin_feeds), inputs | outputs, results[0][0], ours.threads
                )
            layers.add(feeds, twin_feeds)
    assert layers is not None
    share = agreement.share() if layers.has_classes else None
    return Comparison(
        [sums.result(None if i else share) for i, sums in enumerate(output_sums)],
        [sums.result(profile) for sums in layers.sums],
        layers.unmatched,
        sum(node.seconds for node in profile),
        *layers.conclusions(),
    )


def _for_inputs(session: InferenceSession, arrays: Iterable[NDArray[Any]]) -> Arrays:
    """One array for each input in turn. A model in f16 may take its inputs in f16."""
    with np.errstate(over="ignore"):
        return {
            value.name: array.astype(dtype_of(value), copy=False)
            for value, array in zip(session.get_inputs(), arrays, strict=True)
        }


def _outputs_of(session: InferenceSession) -> list[NodeArg]:
    """A model may list one twice."""
    return list({value.name: value for value in session.get_outputs()}.values())


def _is_float(value: NodeArg) -> bool:
    return plain_type(dtype_of(value)).kind == "f"


def _counterparts(
    what: str, wanted: Sequence[NodeArg], offered: Sequence[NodeArg], paths: Sequence[Path]
) -> dict[str, str]:
    """The name among `offered` for each of `wanted`: its own, or else the one in its place."""
    by_name = {value.name: value for value in offered}
    missing = [value.name for value in wanted if value.name not in by_name]
    if missing and len(wanted) != len(offered):
        raise InvalidArgumentError(
            f'{paths[0]} has the {what} "{missing[0]}", but {paths[1]} has not; '
            "they must be forms of one model"
        )
    spare = (value for value in offered if all(value.name != each.name for each in wanted))
    found = [by_name.get(value.name) or next(spare) for value in wanted]
    for value, other in zip(wanted, found, strict=True):
        if value.type != other.type and not (_is_float(value) and _is_float(other)):
            raise InvalidArgumentError(
                f'the {what} "{value.name}" is {dtype_of(value)} in {paths[0]}, '
                f"but {dtype_of(other)} in {paths[1]}"
            )
    return {value.name: other.name for value, other in zip(wanted, found, strict=True)}
