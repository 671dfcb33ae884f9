"""lowbit as an `onnx.backend`. Unlike the rest of the package, this module needs `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.backend import base

from ._errors import InvalidArgumentError, UnsupportedError
from ._session import InferenceSession

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: onnx.ModelProto, threads: int | None = None) -> None:
        self._session = InferenceSession(model.SerializeToString(), threads=threads)
        constants = {tensor.name for tensor in model.graph.initializer}
        constants |= {tensor.values.name for tensor in model.graph.sparse_initializer}
        self._inputs = [value.name for value in model.graph.input if value.name not in constants]
        self._outputs = [value.name for value in model.graph.output]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict by name, or one array.

        The result is a tuple that can also be indexed by the outputs' names.
        """
        feeds = {name: _as_feed(value) for name, value in _by_name(self._inputs, inputs).items()}
        results = self._session.run(None, feeds)
        return base.namedtupledict("Outputs", self._outputs)(*results)


class Backend(base.Backend):
    """The functions of this module, for code that wants a class."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """True for "CPU" alone."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether lowbit supports all that the model uses. It loads the model to find out."""
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Loads a model. The one option is `threads`; those of other back ends are ignored."""
        if not cls.supports_device(device):
            raise UnsupportedError(f'lowbit runs on the device "CPU", not "{device}"')
        if not isinstance(model, onnx.ModelProto):
            raise TypeError(f"the model must be an onnx.ModelProto, not {type(model).__name__}")
        return BackendRep(model, kwargs.get("threads"))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        """Loads a model and runs it once."""
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest."""
        given = _by_name([name for name in node.input if name], inputs)
        arrays = {name: _as_array(value) for name, value in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.get("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(node.domain, version)],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InvalidArgumentError(f"the inputs are {names}, but {len(values)} were given")
    return dict(zip(names, values, strict=True))


def _as_array(value: Any) -> NDArray[Any]:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _as_feed(value: Any) -> Any:
    """A list may be a sequence, and None an empty optional; the session knows."""
    if isinstance(value, list):
        return [_as_feed(item) if isinstance(item, TensorProto) else item for item in value]
    return None if value is None else _as_array(value)
