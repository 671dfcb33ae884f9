"""ONNX Runtime's providers and process-wide settings, for a library that has one CPU and no log."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]

_CPU_PROVIDER = "CPUExecutionProvider"
_default_seed: int | None = None


def get_available_providers() -> list[str]:
    """Always `["CPUExecutionProvider"]`. `cpu_info` tells which instructions are in use."""
    return [_CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """The same as `get_available_providers`."""
    return get_available_providers()


def get_device() -> str:
    """Always "CPU"."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Ignored: lowbit logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Ignored: lowbit logs nothing."""


def disable_telemetry_events() -> None:
    """Does nothing: lowbit has no telemetry."""


def set_seed(seed: int | None) -> None:
    """Sets the seed of the sessions that are made from now on, and whose options have none."""
    global _default_seed
    _default_seed = seed


def default_seed() -> int | None:
    return _default_seed


def warn_of_other_providers(providers: Sequence[Provider] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != _CPU_PROVIDER:
            warnings.warn(f"lowbit has no {name}; the model runs on the CPU", stacklevel=3)
