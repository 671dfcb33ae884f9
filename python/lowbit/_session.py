"""Running ONNX models, through the interface of ONNX Runtime."""

import contextlib
import copy
import importlib
import math
import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, _options, _weight_cache
from ._compatibility import background
from ._compatibility.binding import IOBinding
from ._compatibility.value import OrtValue, unwrapped
from ._errors import FileError, InvalidArgumentError, UnsupportedError
from ._options import RunOptions, SessionOptions
from ._origin import Contents, Files
from ._providers import Provider, default_seed, get_available_providers, warn_of_other_providers
from ._recipe import Recipe
from ._weight_cache import Folder, WeightCacheReport

Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

# Raise it when the state gains or changes a key or an option, and go on reading the older states.
_PICKLE_VERSION = 4
_MOST_BLANK_ELEMENTS = 4096
_PLAIN_TYPES = {np.dtype(code).name for code in "efdbhiqBHIQ?"}
# ONNX and NumPy agree on the names of the other types.
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "float8e4m3fn",
    "float8_e4m3fnuz": "float8e4m3fnuz",
    "float8_e5m2": "float8e5m2",
    "float8_e5m2fnuz": "float8e5m2fnuz",
    "float8_e8m0fnu": "float8e8m0",
    "float4_e2m1fn": "float4e2m1",
}
_NUMPY_NAMES = {onnx: numpy for numpy, onnx in _ONNX_NAMES.items()}


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself. Whatever it leaves out is empty, or 0."""

    producer_name: str
    domain: str
    description: str
    version: int
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str] = field(hash=False)
    """ONNX's `metadata_props`."""


@dataclass(frozen=True)
class NodeArg:
    """An input or output of a model."""

    name: str
    type: str
    """Such as "tensor(float)", "seq(tensor(int64))" or "optional(tensor(uint8))"."""
    shape: list[int | str | None] = field(hash=False)
    """A free axis is its name, or None. Empty for a scalar, and if the model states no rank."""
    scale: float | None = None
    """If the file says so, its integers stand for `(element - zero_point) * scale`."""
    zero_point: int | None = None


@dataclass(frozen=True)
class NodeReport:
    """One node of the optimised graph, as it runs for given input shapes."""

    name: str
    op: str
    """The operator, with what was fused into it, such as "Conv+Add+Relu"."""
    precision: str
    """The arithmetic that it computes in, such as "int8" or "f32"."""
    kernel: str
    """The algorithm and back end."""
    output_shape: tuple[int, ...]
    operations: float
    """Arithmetic operations a run; a multiply-add counts as two."""
    seconds: float
    """Median time of a run; 0 unless it comes from `InferenceSession.profile`."""


def check_arrays(values: Iterable[NodeArg]) -> None:
    """Refuses sequences and optionals, for code that handles only arrays."""
    for value in values:
        if value.type.startswith(("seq(", "optional(")):
            raise UnsupportedError(
                f'"{value.name}" is {value.type}, which only InferenceSession.run handles'
            )


def dtype_of(value: NodeArg) -> np.dtype[Any]:
    """The NumPy type of a model's input or output."""
    check_arrays([value])
    name = value.type.removeprefix("tensor(").rstrip(")")
    if _NUMPY_NAMES.get(name, name) not in np.sctypeDict:
        with contextlib.suppress(ImportError):
            importlib.import_module("ml_dtypes")  # It teaches NumPy bfloat16 and narrower types.
    try:
        return np.dtype(_NUMPY_NAMES.get(name, name))
    except TypeError:
        raise InvalidArgumentError(f'NumPy has no type for "{value.name}" ({name})') from None


class InferenceSession:
    """An ONNX or TFLite model, ready to run. Many threads may call one session at once.

    A pickle of it holds the model, its external data and the options, so it loads on any machine.
    A session from a path reads its files again for that, and raises `FileError` if one has changed.
    """

    _signature = ""
    # Private in ONNX Runtime too, but packages read them.
    _model_path: str | None = None
    _model_bytes: bytes | None = None
    _providers = cached_property(lambda self: self.get_providers())
    _provider_options = cached_property(lambda self: self.get_provider_options())
    _sess_options = cached_property(lambda self: self.get_session_options())

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        signature: str | None = None,
        threads: int | None = None,
        weight_cache: Folder | None = None,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
        read_config_from_model: bool = False,
        **unknown: object,
    ) -> None:
        """Loads a model from a file or from its serialised bytes.

        `signature` chooses another entry point of a TFLite model than its main one.
        `threads` overrides `sess_options.intra_op_num_threads`, and `weight_cache` the option of
        that name. lowbit always runs on the CPU: it warns of any other provider, and ignores
        `provider_options` and the keywords that follow `weight_cache`, which are ONNX Runtime's.
        That takes any keyword, so others only get a warning.
        """
        self._options = _own_options(sess_options, threads)
        folder = self._options.weight_cache if weight_cache is None else weight_cache
        self._options.weight_cache = _weight_cache.absolute(folder)
        if signature is not None:
            if not isinstance(signature, str):
                raise InvalidArgumentError(f"the signature must be a str, not {signature!r}")
            self._signature = _name(signature)
        _options.warn_of_unkept(self._options)
        warn_of_other_providers(providers)
        for keyword in unknown:
            warnings.warn(f"lowbit ignores the unknown keyword {keyword!r}", stacklevel=2)
        model = _path_or_bytes(path_or_bytes)
        self._origin: Contents | Files | Recipe
        if isinstance(model, bytes):
            self._origin, self._model_bytes = Contents(model), model
        else:
            self._origin, self._model_path = Files(model), os.fsdecode(path_or_bytes)  # type: ignore[arg-type]
        if not self._options._weights:
            self._session = _load(model, self._options, self._signature)
            return
        if isinstance(model, Path) and not model.is_file():
            raise FileError(f"{model}: no such file")
        self._origin = self._options._weights.put_into(self._origin.contents())
        with self._origin.loadable() as changed:
            self._session = _load(changed, self._options, self._signature)

    @classmethod
    def _built(
        cls,
        builder: _core.GraphBuilder,
        recipe: Recipe,
        options: SessionOptions | None,
        threads: int | None,
    ) -> Self:
        session = cls.__new__(cls)
        session._options, session._origin = _own_options(options, threads), recipe
        if session._options._weights:
            raise InvalidArgumentError("the options give initializers, but a built graph has none")
        _options.warn_of_unkept(session._options)
        session._session = _load(builder, session._options, "")
        return session

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._origin, Recipe):
            model: dict[str, Any] = {"calls": self._origin.kept_calls()}
        else:
            contents = self._origin.contents()
            model = {"model": contents.model, "external_data": contents.external_data}
        own: tuple[str, ...] = (
            "_options",
            "_origin",
            "_session",
            "_inputs_by_name",
            "_scalar_inputs",
            "_blanks",
        )
        own += ("_model_path", "_model_bytes", "_providers", "_provider_options", "_sess_options")
        options = self._options.__getstate__()
        options.pop("weights", None)  # They are in the model now.
        return {
            "version": _PICKLE_VERSION,
            **model,
            "options": options,
            "attributes": {name: value for name, value in vars(self).items() if name not in own},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") not in range(1, _PICKLE_VERSION + 1):
            raise UnsupportedError(
                f"the session's pickle has version {state.get('version')}, but lowbit "
                f"{_core.version()} reads up to version {_PICKLE_VERSION}; upgrade lowbit"
            )
        vars(self).update(state["attributes"])
        self._options = _options.from_state(state["options"])
        if "calls" in state:
            self._origin = Recipe(state["calls"])
            self._session = _load(self._origin.builder(), self._options, "")
            return
        make = Contents.from_whole_files if state["version"] == 1 else Contents
        self._origin = make(state["model"], state["external_data"])
        with self._origin.loadable() as model:
            self._session = _load(model, self._options, self._signature)

    @property
    def threads(self) -> int:
        """The threads that a run uses, the caller's included."""
        return self._session.threads()

    @property
    def weight_cache(self) -> WeightCacheReport:
        """What loading did with the folder of packed weights."""
        return WeightCacheReport._from_core(*self._session.weight_cache())

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that `run` needs."""
        return [_node_arg(*value) for value in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The model's outputs, in order."""
        return [_node_arg(*value) for value in self._session.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The constants that `run` also takes as inputs. Feeding them loads the model once more."""
        return [_node_arg(*value) for value in self._session.overridable_initializers()]

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, names, descriptions, version and properties."""
        return ModelMetadata(*self._session.metadata())

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the session was made with."""
        return _options.copy_of(self._options)

    def get_providers(self) -> list[str]:
        """Always `["CPUExecutionProvider"]`."""
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Always `{"CPUExecutionProvider": {}}`."""
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Changes nothing, and warns of any provider but the CPU."""
        warn_of_other_providers(providers)

    def disable_fallback(self) -> None:
        """Does nothing: there is no second provider to fall back to."""

    def enable_fallback(self) -> None:
        """Does nothing: there is no second provider to fall back to."""

    def end_profiling(self) -> str:
        """Always "", ONNX Runtime's answer when it wrote no file. Use `profile`."""
        return ""

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
        *,
        out: Mapping[str, ArrayLike] | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or all of them for None. Releases the GIL while it runs.

        Arrays may have any strides, but must have the input's type. Lists are converted to it.
        A sequence is a list of arrays, and an empty optional is None.

        An output that is named in `out` is written to that array, and its result is a view of it.
        The array must have the output's type and shape, be contiguous, and overlap no other.

        Another thread stops the run by setting `run_options.terminate`. Ctrl-C stops it too.
        """
        if run_options is None and out is None:
            results = self._session.run_plain(
                input_feed, output_names, self._blanks, _handles_signals()
            )
            if results is not None:
                return results
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise InvalidArgumentError(
                f"run_options must be a lowbit.RunOptions, not {type(run_options).__name__}"
            )
        if isinstance(output_names, str):
            raise InvalidArgumentError(f"output_names must be a list, such as [{output_names!r}]")
        names = [] if output_names is None else [_name(name) for name in output_names]
        if out is not None and not isinstance(out, Mapping):
            raise InvalidArgumentError(
                f"out must be a dict from output names to arrays, not {type(out).__name__}"
            )
        buffers = {_name(name): array for name, array in out.items()} if out else {}
        feeds = self._feeds(input_feed)
        return self._session.run(feeds, names, buffers, run_options, _handles_signals())

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, ArrayLike],
        callback: background.Callback,
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread runs, then calls `callback(outputs, user_data, error)`.

        `error` is the message of a failure, or else "". Keep the arrays unchanged until then.
        """
        run = partial(self.run, copy.copy(output_names), self._feeds(input_feed), run_options)
        background.start(run, callback, user_data)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, with each result in an `OrtValue`."""
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        """A new binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the bound outputs from the bound inputs. The binding then has the results."""
        iobinding._run(self, run_options)

    def describe(self, input_shapes: Mapping[str, Sequence[int]] | None = None) -> list[NodeReport]:
        """The nodes that would run for these input shapes, in order.

        An input that is not listed takes its declared shape, with 1 for each free axis.
        """
        shapes = {
            _name(name): [_whole_number(f'each size of "{name}"', size, bits=63) for size in shape]
            for name, shape in (input_shapes or {}).items()
        }
        return [NodeReport(*node) for node in self._session.describe(shapes, _handles_signals())]

    def profile(self, input_feed: Mapping[str, ArrayLike], runs: int = 20) -> list[NodeReport]:
        """Runs the model `runs` times, and reports each node with its median time."""
        runs = _whole_number("runs", runs, bits=31)
        nodes = self._session.profile(self._feeds(input_feed), runs, _handles_signals())
        return [NodeReport(*node) for node in nodes]

    def _feeds(self, input_feed: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        if not isinstance(input_feed, Mapping):
            names = ", ".join(f'"{value.name}"' for value in self.get_inputs())
            raise InvalidArgumentError(
                f"input_feed must be a dict from input names ({names}) to arrays, "
                f"not {type(input_feed).__name__}"
            )
        feeds = {
            _name(name): self._from_list(name, value)
            if isinstance(value, list | tuple)
            else unwrapped(value)
            for name, value in input_feed.items()
        }
        for name in self._scalar_inputs:  # Code for ONNX Runtime often gives them an axis.
            value = feeds.get(name)
            if isinstance(value, np.ndarray) and value.size == 1:
                feeds[name] = value.reshape(())
        return feeds

    @cached_property
    def _blanks(self) -> list[NDArray[Any]]:
        """An array like each output, if they are all small and of fixed shapes."""
        blanks = []
        for _, dtype, shape, *_ in self._session.outputs():
            sizes = [size for size in shape or () if isinstance(size, int) and size > 0]
            if (
                sizes != shape
                or math.prod(sizes) > _MOST_BLANK_ELEMENTS
                or dtype not in _PLAIN_TYPES
            ):
                return []
            blanks.append(np.zeros(sizes, dtype))
        return blanks

    @cached_property
    def _scalar_inputs(self) -> list[str]:
        values = self._session.inputs() + self._session.overridable_initializers()
        return [name for name, _, shape, *_ in values if shape == []]

    @cached_property
    def _inputs_by_name(self) -> dict[str, NodeArg]:
        return {
            value.name: value for value in self.get_inputs() + self.get_overridable_initializers()
        }

    def _from_list(self, name: str, values: Sequence[Any]) -> ArrayLike:
        value = self._inputs_by_name.get(_name(name))
        if value and "seq(" in value.type:
            return [unwrapped(item) for item in values]
        if value:
            value = NodeArg(value.name, value.type.removeprefix("optional("), value.shape)
        dtype = dtype_of(value) if value else None
        try:
            array = np.asarray(values, dtype)
            if "float" not in array.dtype.name and not np.array_equal(array, values):
                raise ValueError(f"the values are not all {array.dtype}")
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f'input "{name}": {error}') from None
        return array


def _own_options(given: SessionOptions | None, threads: int | None) -> SessionOptions:
    options = _options.copy_of(given)
    if threads is not None:
        options.intra_op_num_threads = _whole_number("the thread count", threads, bits=31)
    if options.seed is None:
        options.seed = default_seed()
    return options


def _handles_signals() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _path_or_bytes(model: Model) -> Path | bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not isinstance(model, str | os.PathLike):
        hint = "; pass model.SerializeToString()" if hasattr(model, "SerializeToString") else ""
        raise TypeError(f"a model is a path or bytes, not {type(model).__name__}{hint}")
    path = os.fsdecode(model)
    if not path or "\0" in path:
        raise InvalidArgumentError("the model's path is empty or holds a null character")
    return Path(path)


def _load(
    model: Path | bytes | _core.GraphBuilder, options: SessionOptions, signature: str
) -> _core.Session:
    threads = options.intra_op_num_threads
    is_default = isinstance(threads, Integral) and threads < 0  # As in ONNX Runtime.
    threads = 0 if is_default else _whole_number("the thread count", threads, bits=31)
    memory_limit = _whole_number("the memory limit", options.memory_limit, bits=64)
    seed = None if options.seed is None else _whole_number("the seed", options.seed, bits=64)
    cache = _weight_cache.core_arguments(options.weight_cache, options.weight_cache_limit)
    if isinstance(model, _core.GraphBuilder):
        return model.build(threads, memory_limit, seed, cache[0])
    settings = (threads, memory_limit, seed, signature, *cache)
    if isinstance(model, bytes):
        return _core.Session.from_bytes(model, *settings)
    return _core.Session.from_path(os.fsencode(model), *settings)


def _node_arg(
    name: str,
    dtype: str,
    shape: list[int | str | None] | None,
    scale: float | None,
    zero_point: int | None,
) -> NodeArg:
    """`dtype` is NumPy's name, which may stand inside "seq()" and "optional()"."""
    element = dtype.rpartition("(")[2].rstrip(")")
    kind = dtype.replace(element, f"tensor({_ONNX_NAMES.get(element, element)})")
    return NodeArg(name, kind, shape or [], scale, zero_point)


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise InvalidArgumentError(f"the name of an input or output must be a str, not {name!r}")
    return name.encode(errors="backslashreplace").decode()


def _whole_number(what: str, value: object, *, bits: int) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**bits:
        raise InvalidArgumentError(f"{what} must be an integer in [0, 2**{bits}), not {value!r}")
    return int(value)
