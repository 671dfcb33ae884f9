"""Ranking layers by the noise that quantizing each adds to the model's results.

A trial runs the whole model, so one for each layer would take quadratic time. Instead, runs of
consecutive layers are tried together, and the noisiest are halved for as long as the trials last.
Within a run, the noise is shared out by the error of each layer's own result, which one pass over
the model shows for all of them.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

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
    noises = layer_noises(judge, progress)
    return sorted(judge.layers, key=lambda layer: -noises[layer])


def layer_noises(judge: Judge, progress: Progress) -> dict[str, float]:
    """What each adds to the model's results, as a share of the signal."""
    layers, samples = judge.layers, judge.samples.at_most(_SAMPLES)
    is_each_alone = len(layers) <= _TRIALS_PER_DOUBLING * len(layers).bit_length()
    own = dict.fromkeys(layers, 1.0) if is_each_alone else _own_noises(judge, samples)
    return noise_shares(own, lambda run: judge.noise(run, samples), progress, "Ranking layers")


def noise_shares(
    own: Mapping[str, float],
    trial: Callable[[Sequence[str]], float],
    progress: Progress,
    stage: str,
    trials_per_doubling: int = _TRIALS_PER_DOUBLING,
) -> dict[str, float]:
    """`own` has a positive guess of each part's noise, in running order, and `trial` measures that
    of some parts together."""
    parts = list(own)
    count = min(len(parts), trials_per_doubling * len(parts).bit_length())
    runs = count if count == len(parts) else count // 3
    pending: list[Sequence[str]] = [
        parts[i * len(parts) // runs : (i + 1) * len(parts) // runs] for i in range(runs)
    ]
    divisible: list[tuple[float, Sequence[str]]] = []
    noises: dict[str, float] = {}
    for _ in tracked(range(count), progress, stage, count):
        if not pending:
            _, run = heapq.heappop(divisible)
            pending = [run[: len(run) // 2], run[len(run) // 2 :]]
        run = pending.pop()
        noise, total = trial(run), sum(own[part] for part in run)
        noises.update((part, noise * own[part] / total) for part in run)
        if len(run) > 1:
            heapq.heappush(divisible, (-noise, run))
    return noises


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
    return {layer: max(energies[layer].noise_share(), 1e-15) for layer in results}
