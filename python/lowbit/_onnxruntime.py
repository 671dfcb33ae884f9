"""ONNX Runtime as a peer to compare with. It is optional, and imported on first use."""

import contextlib
import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ._compatibility.replacement import without_stand_in
from ._errors import Error


def module() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with contextlib.suppress(ImportError):
        if real := without_stand_in(importlib.import_module("onnxruntime")):
            return real
    raise Error("ONNX Runtime is not installed; run: pip install onnxruntime")


def session(
    model: Path | bytes,
    threads: int,
    *,
    optimised: bool = True,
    settings: Mapping[str, str] | None = None,
) -> Any:
    """A CPU session with default settings; or one that evaluates each node as the model has it."""
    onnxruntime = module()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Failures arrive as exceptions.
    for key, value in (settings or {}).items():
        options.add_session_config_entry(key, value)
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
