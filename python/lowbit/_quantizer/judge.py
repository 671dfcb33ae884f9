"""Measuring the model with some of its layers quantized."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Sequence

from onnx import helper

from .._arguments import number
from .._dtypes import plain
from .._errors import InvalidArgumentError
from .._onnx.graph import Graph
from .._onnx.tapped import Tapped
from .._session import InferenceSession
from .mode import Rewriter
from .options import Budget
from .quality import Errors, measure
from .report import Progress, Quality, no_progress
from .samples import Samples
from .scores import holds_classes, smooth_results

# Noise beyond this many times the signal says no more than that all is lost.
_MOST_NOISE = 1e6


@dataclasses.dataclass(frozen=True)
class Verdict:
    quality: Quality
    shortfalls: list[str]
    """A phrase for each limit that is missed."""


class Judge:
    def __init__(
        self,
        graph: Graph,
        mode: Rewriter,
        layers: Sequence[str],
        samples: Samples,
        budget: Budget,
    ) -> None:
        self.graph, self.layers, self.workspace = graph, layers, samples.workspace
        self._mode, self._budget = mode, budget
        self._smooth = smooth_results(graph, layers)
        self._inner = [name for name in self._smooth if name not in graph.outputs]
        self.samples = self._with_inner_values(samples)
        example = next(samples.expected())
        floats = [name for name, value in example.items() if value.dtype.kind == "f"]
        self._limited = floats if floats and budget.min_sqnr is not None else self._smooth
        first = graph.outputs[0]
        asked = budget.min_agreement is not None
        self._has_agreement = asked or holds_classes(graph, first, example[first])

    def quantized(self, layers: Collection[str]) -> Graph:
        return self._mode.rewritten(self.graph, self._in_order(layers))

    def verdict(self, kept: Collection[str], progress: Progress = no_progress) -> Verdict:
        """With all other layers quantized."""
        layers = self._in_order(set(self.layers).difference(kept))
        graph = self.quantized(layers)
        session = self._session(graph)
        errors = [measure(session, self.samples, progress)]
        metric = None
        if self._budget.metric is not None:
            session = self.workspace.session(graph) if self._inner else session
            metric = number(self._budget.metric(session), "the metric's result")
        del session
        if (elsewhere := self._mode.as_run_elsewhere(self.graph, layers)) is not None:
            errors.append(measure(self._session(elsewhere), self.samples))
        agreement = errors[0].agreement if self._has_agreement else None
        quality = Quality(len(self.samples), errors[0].sqnr(graph.outputs), agreement, metric)
        return Verdict(quality, self._shortfalls(quality, errors))

    def noise(self, layers: Collection[str], samples: Samples | None = None) -> float:
        """With only these layers quantized, as a share of the signal."""
        layers = self._in_order(layers)
        graph = self._mode.as_run_elsewhere(self.graph, layers) or self.quantized(layers)
        errors = measure(self._session(graph), samples or self.samples)
        if not errors.is_finite:
            return _MOST_NOISE
        if (sqnr := self._sqnr(errors)) is None:
            return 1 - (errors.agreement or 0)
        return 10 ** min(-sqnr / 10, math.log10(_MOST_NOISE))

    def _sqnr(self, errors: Errors) -> float | None:
        """The one that is limited."""
        sqnr = errors.sqnr(self._limited)
        if sqnr is None or self._budget.min_sqnr is not None:
            return sqnr
        parts = [errors.logits, *(errors.quiet[n] for n in self._limited if n in errors.quiet)]
        return min([sqnr, *(part.decibels() for part in parts if part.signal)])

    def _shortfalls(self, quality: Quality, errors: Sequence[Errors]) -> list[str]:
        if not all(each.is_finite for each in errors):
            return ["the results hold NaN or infinities"]
        budget, missed = self._budget, []
        sqnrs = [x for each in errors if (x := self._sqnr(each)) is not None]
        least_sqnr = budget.floor if sqnrs and budget.min_sqnr is None else budget.min_sqnr
        for what, value, limit, unit in (
            ("the SQNR", min(sqnrs, default=None), least_sqnr, " dB"),
            ("the agreement", quality.agreement, budget.min_agreement, ""),
            ("the metric", quality.metric, budget.min_metric, ""),
        ):
            if limit is None:
                continue
            if value is None:
                raise InvalidArgumentError(f"{what} cannot be measured on this model's outputs")
            if not value >= limit:
                missed.append(f"{what} is {value:.4g}{unit}, below {limit:g}{unit}")
        return missed

    def _in_order(self, layers: Iterable[str]) -> list[str]:
        chosen = set(layers)
        return [layer for layer in self.layers if layer in chosen]

    def _session(self, graph: Graph) -> InferenceSession:
        if self._inner:
            graph = graph.copy()
            graph.header.graph.output.extend(map(helper.make_empty_tensor_value_info, self._inner))
        return self.workspace.session(graph)

    def _with_inner_values(self, samples: Samples) -> Samples:
        if not self._inner:
            return samples
        model, keys = Tapped(self.graph, self._inner, self.workspace), []
        for (key, _), feeds, outputs in zip(
            samples.keys, samples.feeds(), samples.expected(), strict=True
        ):
            values = model.run(feeds)
            inner = {name: plain(values[name]) for name in self._inner}
            keys.append((key, self.workspace.store(outputs | inner)))
        return Samples(self.workspace, keys)
