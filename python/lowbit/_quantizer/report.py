"""What the quantizer tells its caller."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from .._errors import Error

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Takes the stage's title, the steps done, and the steps in all if they are known."""

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Quality:
    """A quantized model against its source, on samples that did not set its ranges."""

    samples: int
    sqnr: float | None
    """In dB, of the worst float output. None if there is no such output."""
    agreement: float | None
    """The share of rows of the first output whose largest element, or whose integer, is the same.
    None unless that output holds labels or scores for classes, or `min_agreement` is given."""
    metric: float | None
    """What the caller's metric gave, if there is one."""


@dataclass(frozen=True)
class QuantizationReport:
    """The result of `quantize_model`. Layers go by the names of their nodes, in running order."""

    mode: str
    """The mode that was used; never "auto"."""
    quantized: tuple[str, ...]
    kept: tuple[str, ...]
    """The layers that stay in float to keep the model accurate, the most sensitive first."""
    quality: Quality | None
    """None if there were no samples to measure it on."""
    source_bytes: int
    target_bytes: int
    """Both sizes include external data."""
    unsupported: tuple[tuple[str, str], ...] = ()
    """The layers with weights that the mode cannot quantize, each with the reason."""
    min_sqnr: float | None = None
    """The limit that held: the caller's, or the mode's floor. None if there were no samples."""
    float_arithmetic: float | None = None
    """The share of the multiply-adds that no quantized layer does, on the first sample or a made-up
    one. None if the model has none, or takes no made-up sample."""
    float_weights: float | None = None
    """The share of the source's stored bytes that stay floats as they are."""


class BudgetError(Error):
    """No layer can be quantized within the floor or the budget. The message says why."""


def no_progress(stage: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""


def tracked(
    items: Iterable[_Item], progress: Progress, stage: str, total: int | None
) -> Iterator[_Item]:
    """Yields the items, and reports each when the caller has finished with it."""
    done = 0
    progress(stage, done, total)
    for done, item in enumerate(items, 1):
        yield item
        progress(stage, done, total)
    if done != total:
        progress(stage, done, done)
