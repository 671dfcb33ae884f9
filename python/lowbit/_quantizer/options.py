"""The arguments of `quantize_model`, checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .._arguments import choice, integer, number
from .._errors import InvalidArgumentError
from .._session import InferenceSession
from .report import Quality

MODE_NAMES = ("auto", "static", "dynamic", "weight8", "weight4", "f16")
BLOCK_SIZES = (16, 32, 64, 128, 256)
DEFAULT_BLOCK_SIZE = 32
# Each option that only some modes read, and those modes.
OPTION_MODES = {
    "symmetric": ("static",),
    "block_size": ("weight8", "weight4"),
    "matmul_nbits": ("weight8", "weight4"),
}


@dataclass(frozen=True)
class Options:
    mode: str
    symmetric: bool
    block_size: int | None
    matmul_nbits: bool
    threads: int
    exclude: frozenset[str]

    def __post_init__(self) -> None:
        choice(self.mode, MODE_NAMES, "the mode")
        size = self.block_size
        if size is not None and integer(size, "the block size") not in BLOCK_SIZES:
            raise InvalidArgumentError(f"the block size must be one of {BLOCK_SIZES}, not {size}")
        for name, modes in OPTION_MODES.items():
            if getattr(self, name) and self.mode not in modes:
                listed = " or ".join(f'"{mode}"' for mode in modes)
                raise InvalidArgumentError(f'{name} needs the mode {listed}, not "{self.mode}"')


@dataclass(frozen=True)
class Budget:
    min_sqnr: float | None
    min_agreement: float | None
    metric: Callable[[InferenceSession], float] | None
    min_metric: float | None

    def __post_init__(self) -> None:
        for name in ("min_sqnr", "min_agreement", "min_metric"):
            if (limit := getattr(self, name)) is not None:
                object.__setattr__(self, name, number(limit, name))
                if math.isnan(getattr(self, name)):
                    raise InvalidArgumentError(f"{name} must be a number, not NaN")
        if self.min_agreement is not None and not 0 <= self.min_agreement <= 1:
            raise InvalidArgumentError(
                f"the least agreement is a share from 0 to 1, not {self.min_agreement:g}"
            )
        if self.metric is not None and not callable(self.metric):
            raise InvalidArgumentError("metric must be a function from a session to a number")
        if self.min_metric is not None and self.metric is None:
            raise InvalidArgumentError("min_metric needs a metric")

    @property
    def is_set(self) -> bool:
        return (self.min_sqnr, self.min_agreement, self.min_metric) != (None, None, None)

    def shortfalls(self, quality: Quality) -> list[str]:
        """A phrase for each limit that `quality` misses."""
        limits = (
            ("the SQNR", quality.sqnr, self.min_sqnr, " dB"),
            ("the agreement", quality.agreement, self.min_agreement, ""),
            ("the metric", quality.metric, self.min_metric, ""),
        )
        missed = []
        for what, value, limit, unit in limits:
            if limit is None:
                continue
            if value is None:
                raise InvalidArgumentError(f"{what} cannot be measured on this model's outputs")
            if not value >= limit:
                missed.append(f"{what} is {value:.4g}{unit}, below {limit:g}{unit}")
        return missed
