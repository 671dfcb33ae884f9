"""How much each matrix's rounding errors would change the model's predictions.

For small changes, the KL divergence is half the expected square of the change in the log
probability of tokens that the model itself draws. So one pass backwards serves all matrices.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..._quantizer.report import Progress
from ..._quantizer.rounding import Floats, Hessian
from ..._quantizer.rounding.preparing import column_energies
from ..divergence import TOKENS_AT_ONCE, log_softmax
from ..passages import Passage
from .branches import Branch, rms_norm_backwards
from .network import OUTPUT_NORM, Network, advance, spans_of
from .source import EMBEDDING

Observer: TypeAlias = Callable[[str, Floats, Floats], None]
"""Takes a matrix's name, its inputs, and the slopes at its outputs."""


def sensitivities(
    network: Network, passages: Sequence[Passage], scratch: Path, progress: Progress
) -> dict[str, float]:
    """By matrix, a multiple of the divergence for a unit of relative squared error."""
    source, spans = network.source, spans_of(passages)
    results: dict[str, float] = defaultdict(float)
    embedded = network.embed(passages)
    x = embedded.copy()
    stage = "Finding the sensitive layers"
    for index in range(len(network)):
        progress(stage, index, 2 * len(network))
        np.save(scratch / f"{index}.npy", x)
        advance(network.branch(index), x, spans)

    slopes, gains = _output_slopes(network, x)
    results[source.output] = _cost(network.normed(x), gains)
    slopes = rms_norm_backwards(x, source.read(OUTPUT_NORM), network.epsilon, slopes)

    def observe(name: str, inputs: Floats, at_outputs: Floats) -> None:
        weights = branch.tensors[name]
        results[name] = _cost(inputs, np.square(at_outputs) @ column_energies(weights.T))

    for index in reversed(range(len(network))):
        progress(stage, 2 * len(network) - index, 2 * len(network))
        branch = network.branch(index)
        slopes = backwards(branch, np.load(scratch / f"{index}.npy"), slopes, spans, observe)
    results[EMBEDDING] += float(np.square(slopes).sum(axis=1) @ column_energies(embedded.T))
    return results


def backwards(
    branch: Branch, x: Floats, slopes: Floats, spans: Sequence[slice], observe: Observer
) -> Floats:
    """From a loss's slopes at the stream after the branch to those at `x`, the stream before it."""
    tensors, normed = branch.tensors, branch.normed(x)
    read = branch.read(normed)
    mixed = np.vstack([branch.mix(read[span]) for span in spans])
    at_written = slopes
    if branch.is_gemma:
        written = branch.biased(branch.writer, mixed @ tensors[branch.writer].T)
        at_written = rms_norm_backwards(written, tensors[branch.post_norm], branch.epsilon, slopes)
    observe(branch.writer, mixed, at_written)
    at_mixed = at_written @ tensors[branch.writer]
    at_read = np.vstack([branch.mix_backwards(read[span], at_mixed[span]) for span in spans])
    at_normed = np.zeros_like(x)
    for name in branch.readers:
        at_outputs, at_read = np.hsplit(at_read, [len(tensors[name])])
        observe(name, normed, at_outputs)
        at_normed += at_outputs @ tensors[name]
    return slopes + rms_norm_backwards(x, tensors[branch.norm], branch.epsilon, at_normed)


def _output_slopes(network: Network, x: Floats) -> tuple[Floats, Floats]:
    """The slopes at the output matrix's inputs, and the gains that `_cost` takes for it."""
    random = np.random.default_rng(0)
    slopes, gains = np.zeros_like(x), np.zeros(len(x), np.float32)
    for start in range(0, len(x), 2 * TOKENS_AT_ONCE):
        tokens = slice(start, start + 2 * TOKENS_AT_ONCE)
        at_logits = np.exp(log_softmax(network.logits(x[tokens])))
        for row in at_logits:
            sums = row.cumsum(dtype=np.float64)
            row[np.searchsorted(sums, random.random() * sums[-1])] -= 1
        at_logits[np.abs(at_logits) < 1e-12] = 0  # Their squares would be subnormal, which is slow.
        for place, rows in network.source.chunks(network.source.output):
            slopes[tokens] += at_logits[:, place] @ rows
            gains[tokens] += np.square(at_logits[:, place]) @ column_energies(rows.T)
    return slopes, gains


def _cost(inputs: Floats, gains: Floats) -> float:
    """`gains` says for each token what a unit of relative noise in all the outputs costs. Only the
    part of an input's energy counts that the rounding cannot make up for."""
    hessian = Hessian(inputs.shape[1])
    hessian.add(inputs * np.sqrt(gains)[:, None])
    if not hessian.is_informative:
        return 0
    costs = hessian.feedback(32).costs
    # Balancing evens out the columns, which leaves the square of their mean root.
    return float(np.sqrt(costs).mean() ** 2) * len(costs) * hessian.count
