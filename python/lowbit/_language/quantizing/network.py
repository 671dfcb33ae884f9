"""A whole float model, of which one branch at a time is in memory."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..._errors import InvalidModelError, UnsupportedError
from ..._quantizer.rounding import Floats
from ..context import token_list
from ..conversion.config import ARCHITECTURES
from ..json_files import blaming
from ..passages import Passage
from . import rotary
from .branches import Attention, Branch, FeedForward, bias_of, rms_norm
from .source import EMBEDDING, OUTPUT, Source

OUTPUT_NORM = "output_norm.weight"


class Network:
    def __init__(self, source: Source) -> None:
        """Refuses a model that it cannot compute, before any work is done."""
        self.source = source
        with blaming(source.path):
            _check_supported(source)
            layers = range(min(source.setting("block_count"), len(source.shapes)))
            self._branches = [kind(source, n) for n in layers for kind in (Attention, FeedForward)]
            self.width, self.epsilon = self._branches[0].width, self._branches[0].epsilon
            self.longest_passage = rotary.short_range(source)
            self._check_tensors()
            self._cap = float(source.setting("final_logit_softcapping", 0))
        self.vocabulary_size = source.shapes[EMBEDDING][0]
        self.embedding_gain = math.sqrt(self.width) if source.architecture == "gemma3" else 1

    def _check_tensors(self) -> None:
        found = self.source.shapes
        table = (*found.get(EMBEDDING, ())[:1], self.width)
        expected = {EMBEDDING: table, self.source.output: table, OUTPUT_NORM: (self.width,)}
        if OUTPUT in found and bias_of(OUTPUT) in found:
            expected[bias_of(OUTPUT)] = table[:1]
        for branch in self._branches:
            expected |= branch.shapes
        if missing := [name for name in expected if name not in found]:
            raise InvalidModelError(f'tensor "{missing[0]}" is missing')
        for name, shape in found.items():
            if name not in expected and name not in rotary.TENSORS:
                raise UnsupportedError(f'tensor "{name}" is not supported')
            if shape != expected.get(name, shape[:1]) or 0 in shape:
                raise InvalidModelError(f'tensor "{name}" cannot have the shape {list(shape)}')

    def __len__(self) -> int:
        return len(self._branches)

    def branch(self, index: int) -> Branch:
        branch = copy.copy(self._branches[index])
        branch.tensors = {name: self.source.read(name) for name in branch.shapes}
        return branch

    def branches(self) -> Iterator[Branch]:
        return map(self.branch, range(len(self)))

    def embed(
        self, passages: Sequence[Passage], table: Iterable[tuple[slice, Floats]] | None = None
    ) -> Floats:
        """The passages' tokens, one after another. `table` stands for the source's chunks."""
        tokens = np.array(token_list(itertools.chain(*passages), self.vocabulary_size))
        x = np.empty((len(tokens), self.width), np.float32)
        for place, rows in table or self.source.chunks(EMBEDDING):
            is_here = (tokens >= place.start) & (tokens < place.stop)
            x[is_here] = rows[tokens[is_here] - place.start] * self.embedding_gain
        return x

    def normed(self, x: Floats) -> Floats:
        """What the output matrix reads."""
        return rms_norm(x, self.source.read(OUTPUT_NORM), self.epsilon)

    def logits(self, x: Floats) -> Floats:
        normed = self.normed(x)
        logits = np.empty((len(x), self.vocabulary_size), np.float32)
        for place, rows in self.source.chunks(self.source.output):
            logits[:, place] = normed @ rows.T
        if bias_of(OUTPUT) in self.source.shapes:
            logits += self.source.read(bias_of(OUTPUT))
        return self._cap * np.tanh(logits / self._cap) if self._cap > 0 else logits


def spans_of(passages: Sequence[Passage]) -> list[slice]:
    """Where each passage lies in what `Network.embed` gives."""
    ends = itertools.accumulate(map(len, passages), initial=0)
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def advance(branch: Branch, x: Floats, spans: Iterable[slice]) -> None:
    for span in spans:
        x[span] = branch(x[span])
    check_finite(x, branch)


def check_finite(x: Floats, branch: Branch) -> None:
    if not np.isfinite(x).all():
        raise InvalidModelError(f'the float model gives an infinity or NaN at "{branch.writer}"')


def _check_supported(source: Source) -> None:
    if source.architecture not in ARCHITECTURES:
        raise UnsupportedError(
            f'the architecture "{source.architecture}" is not supported; these are: '
            + ", ".join(ARCHITECTURES)
        )
    if source.setting("expert_count", 0):
        raise UnsupportedError("a mixture of experts is not supported")
    if not source.setting("attention.causal", 1):
        raise UnsupportedError("attention that is not causal is not supported")
