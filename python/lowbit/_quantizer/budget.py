"""Choosing the fewest layers to keep in float."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

from .._arguments import number
from .._session import InferenceSession
from .options import Budget
from .quality import measure
from .report import BudgetError, Progress, Quality, no_progress, tracked
from .samples import Samples

# Ranking runs the model once for each layer and sample, and needs only an order.
_RANKING_SAMPLES = 8


@dataclasses.dataclass(frozen=True)
class Search:
    layers: Sequence[str]
    session_of: Callable[[Sequence[str]], InferenceSession]
    """Loads the model with only these layers quantized."""
    samples: Samples
    budget: Budget
    progress: Progress

    def run(self) -> tuple[list[str], Quality]:
        """The layers to keep, the most sensitive first, and the quality with those kept."""
        quality = self._quality([], self.progress)
        if not self.budget.shortfalls(quality):
            return [], quality
        return self._without_needless(*self._shortest_prefix(self._ranking(), quality))

    def _quality(self, kept: Collection[str], progress: Progress = no_progress) -> Quality:
        session = self.session_of([layer for layer in self.layers if layer not in kept])
        quality = measure(session, self.samples, progress)
        if self.budget.metric is None:
            return quality
        value = number(self.budget.metric(session), "the metric's result")
        return dataclasses.replace(quality, metric=value)

    def _ranking(self) -> list[str]:
        """The layers by the harm that each does when it alone is quantized, the worst first."""
        samples = self.samples.at_most(_RANKING_SAMPLES)
        scores = {}
        for layer in tracked(self.layers, self.progress, "Ranking layers", len(self.layers)):
            quality = measure(self.session_of([layer]), samples)
            scores[layer] = (quality.agreement or 0) if quality.sqnr is None else quality.sqnr
        return sorted(self.layers, key=scores.__getitem__)

    def _shortest_prefix(self, ranking: list[str], quality: Quality) -> tuple[list[str], Quality]:
        """Bisects between keeping none, which gave `quality`, and keeping all."""
        failing, passing = 0, len(ranking)
        found = None
        steps = (len(ranking) - 1).bit_length()
        for _ in tracked(range(steps), self.progress, "Meeting the budget", steps):
            if (middle := (failing + passing) // 2) == failing:
                continue
            quality = self._quality(ranking[:middle])
            if self.budget.shortfalls(quality):
                failing = middle
            else:
                passing, found = middle, quality
        if found is None:
            raise BudgetError(
                "the accuracy budget cannot be met: with only the least sensitive layer "
                f'("{ranking[-1]}") quantized, {" and ".join(self.budget.shortfalls(quality))}'
            )
        return ranking[:passing], found

    def _without_needless(self, kept: list[str], quality: Quality) -> tuple[list[str], Quality]:
        """The ranking is by noise, one layer at a time, so the budget may not need them all."""
        candidates = kept[-2::-1]
        for layer in tracked(candidates, self.progress, "Trimming", len(candidates)):
            fewer = [other for other in kept if other != layer]
            if not self.budget.shortfalls(trial := self._quality(fewer)):
                kept, quality = fewer, trial
        return kept, quality
