"""Quantizing a model from its first matrix to its last.

Two residual streams advance together: the float model's, and that of the file as far as it is
written. Each matrix is fitted to give the float model's results from the file's inputs, so it makes
up for the errors before it as far as a linear map can.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._quantizer.report import Progress, tracked
from ..._quantizer.rounding import Floats, Hessian
from ..._quantizer.rounding.preparing import balancing_factors, column_energies, refit
from ..passages import Passage
from .branches import Branch, bias_of, rms_norm, root_mean_squares
from .network import OUTPUT_NORM, Network, advance, check_finite, spans_of
from .source import EMBEDDING, OUTPUT
from .target import Target

_TIED_PASSAGES = 4
# A tied table is also looked up, where all its errors count alike. This is their weight beside that
# of the logits' errors.
_LOOKUP_WEIGHT = 0.3


def fit(
    network: Network,
    target: Target,
    passages: Sequence[Passage],
    held_out: Sequence[Passage],
    progress: Progress,
) -> Floats:
    """Fills in `target`. Returns the float model's last stream for `held_out`."""
    is_tied = network.source.output == EMBEDDING
    is_coarse = target.types[EMBEDDING] not in ("Q8_0", "F16")
    hessian = _tied_hessian(network, passages, progress) if is_tied and is_coarse else None
    rounded = network.embed(passages, _rounded_table(network, target, hessian, progress))
    exact, aside = network.embed(passages), network.embed(held_out)
    for branch in tracked(network.branches(), progress, "Quantizing the layers", len(network)):
        advance(branch, aside, spans_of(held_out))
        exact, rounded = _fit_branch(branch, target, exact, rounded, spans_of(passages))
    if not is_tied:
        _fit_output(network, target, exact, rounded, progress)
    return aside


def _tied_hessian(network: Network, passages: Sequence[Passage], progress: Progress) -> Hessian:
    some = passages[:: max(len(passages) // _TIED_PASSAGES, 1)]
    x = network.embed(some)
    for branch in tracked(network.branches(), progress, "Running the float model", len(network)):
        advance(branch, x, spans_of(some))
    hessian = Hessian(network.width)
    hessian.add(network.normed(x))
    even = _LOOKUP_WEIGHT * np.median(hessian.sums.diagonal())
    hessian.add_sums(even * np.eye(network.width, dtype=np.float32), 0)
    return hessian


def _chunks(network: Network, name: str, progress: Progress) -> Iterator[tuple[slice, Floats]]:
    for place, rows in network.source.chunks(name):
        progress(f"Quantizing {name}", place.start, network.vocabulary_size)
        yield place, rows


def _rounded_table(
    network: Network, target: Target, hessian: Hessian | None, progress: Progress
) -> Iterator[tuple[slice, Floats]]:
    for place, rows in _chunks(network, EMBEDDING, progress):
        yield place, target.put_matrix(EMBEDDING, rows, hessian, place.start)


def _fit_branch(
    branch: Branch, target: Target, exact: Floats, rounded: Floats, spans: Sequence[slice]
) -> tuple[Floats, Floats]:
    """Rounds the branch's tensors, and returns both streams after it."""
    tensors = branch.tensors
    mixed = np.empty((len(exact), len(branch.carriers)), np.float32)

    def mix(stream: Floats) -> None:
        for span in spans:
            mixed[span] = branch.mix(branch.read(branch.normed(stream[span])))

    mix(exact)
    wanted = mixed @ tensors[branch.writer].T
    following = exact + branch.added(wanted)
    check_finite(following, branch)
    # The next norm divides each token by its size, and some tokens are a thousand times larger.
    normed_next = branch.biased(branch.writer, wanted) if branch.is_gemma else following
    sizes = root_mean_squares(normed_next, max(branch.epsilon, 1e-12))
    if not branch.is_gemma:  # Then the product can also mend the stream itself.
        wanted += exact - rounded
    mixed /= sizes
    balance(branch, column_energies(branch.normed(exact)), column_energies(mixed))

    hessian, mending = _input_fit(branch.normed(exact), branch.normed(rounded))
    for name in branch.readers:
        tensors[name] = target.put_matrix(name, tensors[name] @ mending, hessian)

    mix(rounded)
    mixed /= sizes
    hessian = Hessian(mixed.shape[1])
    hessian.add(mixed)
    fitted = refit(tensors[branch.writer], (wanted / sizes).T @ mixed, hessian)
    written = target.put_matrix(branch.writer, fitted, hessian)
    for name in tensors.keys() - target.types.keys():
        target.put_floats(name, tensors[name])
    return following, rounded + branch.added(mixed @ written.T * sizes)


def _input_fit(exact: Floats, rounded: Floats) -> tuple[Hessian, Floats]:
    """The Hessian of `rounded`, and a matrix that takes its rows towards those of `exact`."""
    hessian = Hessian(exact.shape[1])
    hessian.add(rounded)
    return hessian, refit(np.eye(exact.shape[1], dtype=np.float32), exact.T @ rounded, hessian)


def balance(branch: Branch, normed_energies: Floats, mixed_energies: Floats) -> None:
    """Rescales the matrices' columns, and undoes that in whatever makes their inputs."""
    tensors = branch.tensors
    factors = balancing_factors([tensors[name] for name in branch.readers], normed_energies)
    tensors[branch.norm] /= factors
    for name in branch.readers:
        tensors[name] *= factors

    factors = balancing_factors([tensors[branch.writer]], mixed_energies, branch.carriers)
    tensors[branch.writer] *= factors[branch.carriers]
    last = branch.readers[-1]
    tensors[last][-len(factors) :] /= factors[:, None]
    if bias_of(last) in tensors:
        tensors[bias_of(last)][-len(factors) :] /= factors


def _fit_output(
    network: Network, target: Target, exact: Floats, rounded: Floats, progress: Progress
) -> None:
    _, first_rows = next(network.source.chunks(OUTPUT))
    factors = balancing_factors([first_rows], column_energies(network.normed(exact)))
    gains = network.source.read(OUTPUT_NORM) / factors
    target.put_floats(OUTPUT_NORM, gains)
    hessian, mending = _input_fit(*(rms_norm(x, gains, network.epsilon) for x in (exact, rounded)))
    for place, rows in _chunks(network, OUTPUT, progress):
        target.put_matrix(OUTPUT, (rows * factors) @ mending, hessian, place.start)
