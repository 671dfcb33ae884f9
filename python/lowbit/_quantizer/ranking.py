"""Ranking layers by the noise that quantizing each adds to the model's results.

A trial runs the whole model, so one for each layer would take quadratic time. Instead, runs of
consecutive layers are tried together, and the noisiest are halved for as long as the trials last.
Within a run, the noise is shared out by the error of each layer's own result, which one pass over
the model shows for all of them.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from .._dtypes import plain
from .._onnx.tapped import Cut, Tapped
from .judge import Judge
from .quality import Energy
from .report import Progress, tracked
from .samples import Samples

# Only an order is needed.
_SAMPLES = 8
# For each time that the number of layers doubles.
_TRIALS_PER_DOUBLING = 6


def rank_layers(judge: Judge, progress: Progress) -> list[str]:
    """The worst first."""
    layers, samples = judge.layers, judge.samples.at_most(_SAMPLES)
    trials = min(len(layers), _TRIALS_PER_DOUBLING * len(layers).bit_length())
    noises: dict[str, float] = {}
    for _ in tracked(_trials(judge, samples, trials, noises), progress, "Ranking layers", trials):
        pass
    return sorted(layers, key=lambda layer: -noises[layer])


def _trials(judge: Judge, samples: Samples, count: int, noises: dict[str, float]) -> Iterator[None]:
    """Yields after each trial, with `noises` brought up to date."""
    layers = judge.layers
    is_each_alone = count == len(layers)
    own = dict.fromkeys(layers, 1.0) if is_each_alone else _own_noises(judge, samples)
    runs = count if is_each_alone else count // 3
    pending = [layers[i * len(layers) // runs : (i + 1) * len(layers) // runs] for i in range(runs)]
    divisible: list[tuple[float, Sequence[str]]] = []
    for _ in range(count):
        if not pending:
            _, run = heapq.heappop(divisible)
            pending = [run[: len(run) // 2], run[len(run) // 2 :]]
        run = pending.pop()
        noise, total = judge.noise(run, samples), sum(own[layer] for layer in run)
        noises.update((layer, noise * own[layer] / total) for layer in run)
        if len(run) > 1:
            heapq.heappush(divisible, (-noise, run))
        yield


def _own_noises(judge: Judge, samples: Samples) -> dict[str, float]:
    """For each layer, the noise in its result if its input is exact, as a share of the signal."""
    graph, workspace = judge.graph, judge.workspace
    nodes = list(map(graph.node, judge.layers))
    results = {node.name: next(filter(None, node.output)) for node in nodes}
    inputs = (name for node in nodes for name in node.input if graph.producer(name))
    quantized = judge.quantized(judge.layers)
    names = [name for name in (*inputs, *results.values()) if quantized.producer(name)]
    examples = Tapped(quantized, names, workspace).run(next(samples.feeds()))
    types = {name: examples[name].dtype for name in names}
    pieces = Cut(quantized, {name: examples[name] for name in names}, workspace)
    del examples, quantized
    source = Tapped(graph, names, workspace)
    energies: defaultdict[str, Energy] = defaultdict(Energy)
    for feeds in samples.feeds():
        exact = source.run(feeds)
        with np.errstate(over="ignore"):
            cuts = {name: exact[name].astype(dtype, copy=False) for name, dtype in types.items()}
        actual = pieces.run(feeds | cuts)
        for layer, name in results.items():
            energies[layer].add(plain(exact[name]), plain(actual[name]))
    return {
        layer: 10 ** float(np.clip(-energies[layer].decibels() / 10, -15, 6)) for layer in results
    }
