"""Choosing few layers to keep in float. The number of trials grows as the logarithm of theirs."""

from .judge import Judge, Verdict
from .ranking import rank_layers
from .report import BudgetError, Progress, Quality, tracked

# For each time that the number of layers doubles.
_TRIMS_PER_DOUBLING = 2


def layers_to_keep(judge: Judge, progress: Progress) -> tuple[list[str], Quality]:
    """The most sensitive first, and the quality with those kept."""
    verdict = judge.verdict([], progress)
    if not verdict.shortfalls:
        return [], verdict.quality
    ranking = rank_layers(judge, progress)
    return _without_needless(judge, *_shortest_prefix(judge, ranking, verdict, progress), progress)


def _shortest_prefix(
    judge: Judge, ranking: list[str], verdict: Verdict, progress: Progress
) -> tuple[list[str], Quality]:
    """Bisects between keeping none, which gave `verdict`, and keeping all."""
    failing, passing = 0, len(ranking)
    found = None
    steps = (len(ranking) - 1).bit_length()
    for _ in tracked(range(steps), progress, "Meeting the budget", steps):
        if (middle := (failing + passing) // 2) == failing:
            continue
        verdict = judge.verdict(ranking[:middle])
        if verdict.shortfalls:
            failing = middle
        else:
            passing, found = middle, verdict.quality
    if found is None:
        raise BudgetError(
            "the accuracy budget cannot be met: with only the least sensitive layer "
            f'("{ranking[-1]}") quantized, {" and ".join(verdict.shortfalls)}. '
            "Try another mode, or lower the limit (--min-sqnr or min_sqnr for the SQNR)."
        )
    return ranking[:passing], found


def _without_needless(
    judge: Judge, kept: list[str], quality: Quality, progress: Progress
) -> tuple[list[str], Quality]:
    """The ranking is an estimate, so the budget may not need them all. If there are many, they are
    tried several at a time."""
    candidates = kept[-2::-1]
    count = min(len(candidates), _TRIMS_PER_DOUBLING * len(judge.layers).bit_length())
    for step in tracked(range(count), progress, "Trimming", count):
        start, stop = (each * len(candidates) // count for each in (step, step + 1))
        dropped = set(candidates[start:stop])
        fewer = [layer for layer in kept if layer not in dropped]
        if not (verdict := judge.verdict(fewer)).shortfalls:
            kept, quality = fewer, verdict.quality
    return kept, quality
