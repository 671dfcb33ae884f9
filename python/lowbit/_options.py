"""The options of sessions and runs, under ONNX Runtime's names."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

import numpy as np

from . import _core
from ._compatibility.initializers import GivenWeights
from ._compatibility.value import OrtValue
from ._errors import InvalidArgumentError
from ._weight_cache import Folder

# Entries that promise something outside the results, and what happens in its place.
_UNKEPT_ENTRIES = {
    "session.intra_op_thread_affinities": "threads keep the affinity of the process",
    "ep.context_enable": "no compiled model is written",
}


class GraphOptimizationLevel(IntEnum):
    """Ignored: lowbit always optimises in full."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Ignored: nodes run one after another, each on all of the session's threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Ignored: lowbit orders the nodes itself."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Options for `InferenceSession`, which copies them.

    The fields after `weight_cache_limit` have no effect. They are there so that code for ONNX
    Runtime runs. A session warns of those that would mislead by being ignored.
    """

    intra_op_num_threads: int = 0
    """Counts the caller; 0 or less means one for each physical core that the process may use."""
    memory_limit: int = 0
    """The most bytes for the weights and all runs under way; 0 means what the machine or cgroup
    has. It is lowbit's own option."""
    seed: int | None = None
    """For the random operators that have none of their own: the n-th run of a session then always
    draws the same numbers. None takes one from the system. It is lowbit's own option too."""
    weight_cache: Folder | None = None
    """A folder that keeps the packed weights. Later loads map them, and so are quick and share
    their memory."""
    weight_cache_limit: int = 0
    """The most bytes that this user's files in that folder may take; 0 means 32 GiB."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    """Ignored, with a warning for `ORT_DISABLE_ALL`."""
    optimized_model_filepath: str = ""
    """Ignored, with a warning: no file is written."""
    enable_profiling: bool = False
    """Ignored, with a warning: use `InferenceSession.profile`."""
    profile_file_prefix: str = "onnxruntime_profile_"
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    use_deterministic_compute: bool = False
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _weights: GivenWeights = field(
        default_factory=GivenWeights, init=False, repr=False, compare=False
    )

    def __hash__(self) -> int:
        """Code for ONNX Runtime keeps options in sets. They may change there, so all hash alike."""
        return 0

    def __getstate__(self) -> dict[str, Any]:
        """No types of lowbit's. Users store this, by itself and in a session's pickle."""
        values = {
            each.name: getattr(self, each.name) for each in fields(SessionOptions) if each.init
        }
        numbers = {name: int(value) for name, value in values.items() if isinstance(value, IntEnum)}
        weights = {"weights": vars(self._weights)} if self._weights else {}
        return values | numbers | weights | {"entries": dict(self._entries)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An option that is newer than the state gets its default."""
        values = dict(state)
        entries, weights = values.pop("entries"), values.pop("weights", {})
        SessionOptions.__init__(self, **values)
        self._entries = dict(entries)
        self._weights = GivenWeights(**{name: each.copy() for name, each in weights.items()})
        for each in fields(SessionOptions):
            if isinstance(each.default, IntEnum):
                try:
                    setattr(self, each.name, type(each.default)(getattr(self, each.name)))
                except ValueError as error:
                    raise InvalidArgumentError(f"{each.name}: {error}") from None

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Stores an entry. None has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value that was stored. Raises RuntimeError if there is none, as ONNX Runtime does."""
        return _entry(self._entries, key)

    def add_initializer(self, name: str, ort_value: OrtValue) -> None:
        """Replaces the model's initializer of that name, if it has one. Loading copies it."""
        self._weights.arrays[name] = np.asarray(ort_value)

    def add_external_initializers(
        self, names: Sequence[str], ort_values: Sequence[OrtValue]
    ) -> None:
        """Supplies initializers that the model must have. Their files need not exist."""
        _check_lengths(names=names, values=ort_values)
        for name, value in zip(names, ort_values, strict=True):
            self.add_initializer(name, value)
        self._weights.required.update(names)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Supplies files of external data, under the locations that the model gives them."""
        _check_lengths(names=names, buffers=buffers, lengths=lengths)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._weights.files[name] = bytes(memoryview(buffer).cast("B")[:length])

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Ignored: the axis stays free, and each run is planned for the shapes that it is given."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Ignored, like `add_free_dimension_override_by_name`."""


class RunOptions(_core.RunOptions):
    """Options for `InferenceSession.run`. Only `terminate` and `seed` have an effect."""

    __slots__ = (
        "_entries",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        super().__init__()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Stores an entry. None has an effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value that was stored. Raises RuntimeError if there is none, as ONNX Runtime does."""
        return _entry(self._entries, key)


def _check_lengths(**lists: Sequence[object]) -> None:
    if len({len(each) for each in lists.values()}) > 1:
        counts = ", ".join(f"{len(each)} {name}" for name, each in lists.items())
        raise InvalidArgumentError(f"the lists must be equally long, but have {counts}")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


def copy_of(options: SessionOptions | None) -> SessionOptions:
    if options is None:
        return SessionOptions()
    if not isinstance(options, SessionOptions):
        kind = f"{type(options).__module__}.{type(options).__name__}".removeprefix("builtins.")
        raise InvalidArgumentError(f"sess_options must be a lowbit.SessionOptions, not {kind}")
    return from_state(SessionOptions.__getstate__(options))


def from_state(state: dict[str, Any]) -> SessionOptions:
    options = SessionOptions()
    options.__setstate__(state)
    return options


def warn_of_unkept(options: SessionOptions) -> None:
    """Warns, at the line that makes the session, of each option that the caller may rely on."""
    unkept = {
        key: outcome
        for key, outcome in _UNKEPT_ENTRIES.items()
        if options._entries.get(key, "0") != "0"
    }
    if options.optimized_model_filepath:
        unkept["optimized_model_filepath"] = f"{options.optimized_model_filepath} is not written"
    if options.enable_profiling:
        unkept["enable_profiling"] = "use InferenceSession.profile, or `lowbit bench --trace`"
    if options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
        unkept["ORT_DISABLE_ALL"] = "nodes are folded and fused all the same"
    for name, outcome in unkept.items():
        warnings.warn(f"lowbit ignores {name}: {outcome}", stacklevel=3)
