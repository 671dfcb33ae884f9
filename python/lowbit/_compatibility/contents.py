"""The names that lowbit gives to the modules of ONNX Runtime."""

import importlib
from typing import Any

from .. import _errors
from .type_helper import TypeHelper

VERSION = "1.32.0"
"""The release whose interface lowbit follows."""

_SAME_NAMES = (
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
)
_IGNORED_FUNCTIONS = ("enable_telemetry_events", "preload_dlls", "set_global_thread_pool_sizes")
_RAISED_ERRORS = {
    "Fail": _errors.Error,
    "RuntimeException": _errors.Error,
    "InvalidArgument": _errors.InvalidArgumentError,
    "InvalidGraph": _errors.InvalidModelError,
    "InvalidProtobuf": _errors.InvalidModelError,
    "NoSuchFile": _errors.FileError,
    "NotImplemented": _errors.UnsupportedError,
}
_OTHER_ERRORS = (
    "DeviceReset",
    "EPFail",
    "EngineError",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NotFound",
)


def runtime_modules() -> dict[str, dict[str, Any]]:
    """By module, parents first, the names that are lowbit's even beside the real package."""
    package = importlib.import_module("lowbit")
    names = {name: getattr(package, name) for name in _SAME_NAMES}
    names |= dict.fromkeys(_IGNORED_FUNCTIONS, _ignore)
    unraised = {name: type(name, (_errors.Error,), {}) for name in _OTHER_ERRORS}
    state = names | _RAISED_ERRORS | unraised
    return {
        "onnxruntime": names,
        "onnxruntime.capi": {},
        "onnxruntime.capi.onnxruntime_pybind11_state": state,
        "onnxruntime.capi._pybind_state": state,
        "onnxruntime.capi.onnxruntime_inference_collection": names
        | {"Session": names["InferenceSession"]},
    }


def all_modules() -> dict[str, dict[str, Any]]:
    """Those, with what else packages read, for where ONNX Runtime is not installed."""
    modules = runtime_modules()
    modules["onnxruntime"] |= {
        "__version__": VERSION,
        "get_version_string": lambda: VERSION,
        "get_build_info": lambda: "lowbit",
    }
    return modules | {
        "onnxruntime.capi.build_and_package_info": {
            "package_name": "onnxruntime",
            "__version__": VERSION,
        },
        "onnxruntime.transformers": {},
        "onnxruntime.transformers.io_binding_helper": {"TypeHelper": TypeHelper},
    }


def _ignore(*arguments: object, **keywords: object) -> None:
    """lowbit has no telemetry and no GPU libraries, and it sizes its own thread pool."""
