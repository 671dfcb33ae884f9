"""What lowbit knows of this machine."""

from dataclasses import dataclass

from . import _core


@dataclass(frozen=True)
class CpuInfo:
    """The processor, and the back ends that it can run."""

    name: str
    """The processor's own description of itself."""
    isa: str
    """The back end in use."""
    available: tuple[str, ...]
    """The back ends that this CPU can run, slowest first."""
    default_threads: int
    """The physical cores that affinity and cgroup quota allow this process."""


def cpu_info() -> CpuInfo:
    """Describes this machine. Raises if the environment's `LOWBIT_ISA` names no back end."""
    name, isa, available, default_threads = _core.cpu_info()
    return CpuInfo(name, isa, tuple(available), default_threads)
