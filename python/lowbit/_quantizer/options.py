"""The arguments of `quantize_model`, checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .._arguments import choice, integer, number
from .._errors import InvalidArgumentError
from .._session import InferenceSession


@dataclass(frozen=True)
class ModeInfo:
    summary: str
    implementation: str
    """The module and the class of its `Mode`, which are imported only when they are used."""
    floor: float = 15
    """The least SQNR, in dB, unless the caller sets one. docs/quantizer.md gives the reasons."""
    options: tuple[str, ...] = ()
    """Those that it reads, and that other modes refuse."""


_BLOCKS = ("block_size", "matmul_nbits")
MODES = {
    "static": ModeInfo("int8 weights and activations", "static.StaticMode", options=("symmetric",)),
    "dynamic": ModeInfo(
        "int8 matrix products, scaled row by row as the model runs", "dynamic.DynamicMode"
    ),
    "mixed": ModeInfo("static or dynamic int8, chosen for each layer", "mixed.MixedMode"),
    "weight8": ModeInfo("8-bit weights in blocks", "weight_only.WeightOnlyMode", options=_BLOCKS),
    "weight4": ModeInfo("4-bit weights in blocks", "weight_only.WeightOnlyMode", 10, _BLOCKS),
    "f16": ModeInfo("half-precision floats", "half.HalfMode"),
}
MODE_NAMES = ("auto", *MODES)
BLOCK_SIZES = (16, 32, 64, 128, 256)
DEFAULT_BLOCK_SIZE = 32
# Each option that only some modes read, and those modes.
OPTION_MODES = {
    option: tuple(name for name in MODES if option in MODES[name].options)
    for mode in MODES.values()
    for option in mode.options
}


@dataclass(frozen=True)
class Options:
    mode: str
    symmetric: bool
    block_size: int | None
    matmul_nbits: bool | None
    """None is the default, which the modes that read it take for True."""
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
    min_sqnr: float | None = None
    min_agreement: float | None = None
    metric: Callable[[InferenceSession], float] | None = None
    min_metric: float | None = None
    floor: float | None = None
    """The mode's least SQNR, which holds unless `min_sqnr` is given."""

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

    @property
    def is_above_floor(self) -> bool:
        """Whether it asks for more than holds anyway."""
        asks_more = self.min_sqnr is not None and (self.floor is None or self.min_sqnr > self.floor)
        return asks_more or (self.min_agreement, self.min_metric) != (None, None)
