"""The `options` of `torch.compile`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from ..._arguments import choice
from ..._errors import InvalidArgumentError


@dataclass(frozen=True)
class Options:
    quantize_inputs: bool = True
    """Whether weight-only layers round their inputs to 8 bits, to run on integer kernels."""
    weight_check: str = "rows"
    """How much of the weights each call reads, to find changes that PyTorch does not count."""

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in given or {} if name not in known]:
            raise InvalidArgumentError(f"lowbit has no option {unknown[0]!r}, only {known}")
        options = cls(**(given or {}))
        choice(options.weight_check, ("rows", "all", "none"), "weight_check")
        return options
