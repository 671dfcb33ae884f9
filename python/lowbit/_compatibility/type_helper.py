"""The part of `onnxruntime.transformers` that Optimum needs to run a model."""

import importlib
from typing import Any

from .._session import NodeArg, dtype_of


class TypeHelper:
    """Translates a type such as "tensor(float)"."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return dtype_of(NodeArg("value", ort_type, [])).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        name = dtype_of(NodeArg("value", ort_type, [])).name
        return getattr(importlib.import_module("torch"), name)
