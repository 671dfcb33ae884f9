"""The `options` of `torch.compile`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from ..._errors import InvalidArgumentError


@dataclass(frozen=True)
class Options:
    quantize_inputs: bool = True
    """Whether weight-only layers round their inputs to 8 bits, to run on integer kernels."""
    check_weights: bool = True
    """Whether each call reads the weights, to find changes that PyTorch does not count."""

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in given or {} if name not in known]:
            raise InvalidArgumentError(f"lowbit has no option {unknown[0]!r}, only {known}")
        return cls(**(given or {}))
