"""Puts lowbit under the name `onnxruntime`.

Stand-ins take the places of its modules in `sys.modules`. The real ones, if they are installed, are
not changed: they supply every name that lowbit lacks, and go on serving ONNX Runtime's own tools,
whose optimiser and quantizer need its engine to write models.
"""

import gc
import importlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._session import InferenceSession
from . import contents

_LOCK = threading.Lock()


class StandIn(ModuleType):
    """A module whose names are lowbit's to everyone but the real package."""

    def __init__(self, name: str, names: dict[str, Any], real: ModuleType | None) -> None:
        super().__init__(name, "lowbit, in the place of ONNX Runtime")
        self._names = names
        self._real = real
        self.__file__ = getattr(real, "__file__", contents.__file__)
        self.__path__ = getattr(real, "__path__", [])
        self.__spec__ = ModuleSpec(name, None, origin=self.__file__, is_package=True)
        self.__spec__.submodule_search_locations = list(self.__path__)
        self.__all__ = [each for each in dir(self) if not each.startswith("_")]

    def __getattr__(self, name: str) -> Any:
        if name in self._names and not _is_onnxruntimes(sys._getframe(1).f_globals):
            return self._names[name]
        if self._real is not None:
            return getattr(self._real, name)
        if name in self._names:
            return self._names[name]
        raise AttributeError(f"lowbit stands in for {self.__name__}, and has no {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self._names, *(dir(self._real) if self._real else ())})


def replace_onnxruntime() -> None:
    """Makes `import onnxruntime` give lowbit, in this process, whether or not that is installed.

    Packages that have imported it already change over too. Sessions that exist do not, so call this
    before any model is loaded. A second call does nothing.
    """
    with _LOCK:
        if isinstance(sys.modules.get("onnxruntime"), StandIn):
            return
        real = _real_modules()
        modules = contents.runtime_modules() if real else contents.all_modules()
        stand_ins = {name: StandIn(name, names, real.get(name)) for name, names in modules.items()}
        for name, module in stand_ins.items():
            if "." in name:
                parent, _, child = name.rpartition(".")
                setattr(stand_ins[parent], child, module)
        sys.modules.update(stand_ins)
        if real:
            _rebind_imports(list(stand_ins.values()))
            _rebase_subclasses(real["onnxruntime"].InferenceSession)
        else:
            from . import distribution  # Its imports are slow.

            distribution.announce()


def without_stand_in(module: ModuleType) -> ModuleType | None:
    """The real module, if it is installed."""
    return module._real if isinstance(module, StandIn) else module


def _real_modules() -> dict[str, ModuleType]:
    try:
        return {name: importlib.import_module(name) for name in contents.runtime_modules()}
    except ImportError:
        return {}


def _is_onnxruntimes(namespace: dict[str, Any]) -> bool:
    """By the file, since its tools import each other under bare names too."""
    folders = getattr(sys.modules.get("onnxruntime"), "__path__", ())
    return str(namespace.get("__file__")).startswith(tuple(each + os.sep for each in folders))


def _rebind_imports(stand_ins: list[StandIn]) -> None:
    """Changes what `import onnxruntime` and `from onnxruntime import ...` have left in modules."""
    ours: dict[int, Any] = {}
    for module in stand_ins:
        ours[id(module._real)] = module
        for name, value in module._names.items():
            # A real module may lack the name. Each of the others lives on, so its id is its own.
            if name in vars(module._real):
                ours[id(vars(module._real)[name])] = value
    for namespace in _namespaces():
        namespace.update(
            {name: ours[id(value)] for name, value in list(namespace.items()) if id(value) in ours}
        )


def _namespaces() -> Iterator[dict[str, Any]]:
    for module in list(sys.modules.values()):
        # Neither line may touch an attribute, which would make a lazy module load.
        if issubclass(type(module), ModuleType) and type(module) is not StandIn:
            namespace = object.__getattribute__(module, "__dict__")
            if not _is_onnxruntimes(namespace):
                yield namespace


def _rebase_subclasses(real: type[object]) -> None:
    for subclass in real.__subclasses__():
        family = tuple(_with_descendants(subclass))
        if any(type(each) in family for each in gc.get_referrers(*family)):
            warnings.warn(
                f"{subclass.__qualname__} stays on ONNX Runtime, because it has sessions already; "
                "call lowbit.replace_onnxruntime() before loading models",
                stacklevel=3,
            )
        else:
            bases = subclass.__bases__
            subclass.__bases__ = tuple(InferenceSession if each is real else each for each in bases)


def _with_descendants(kind: type[object]) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_descendants(subclass)
