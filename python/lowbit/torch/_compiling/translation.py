"""ATen operators as ONNX functions, written by PyTorch's exporter.

`torch.onnx.export` would trace the graph twice more, and fail as a whole if one operator is
missing. So this calls the exporter's last stage for one operator at a time. Operators that are
alike, as in the layers of a transformer, share one function.
"""

import functools
import importlib
import itertools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import onnx_ir as ir
import onnxscript
import torch
from onnxscript.function_libs.torch_lib.registration import default_registry
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg
from torch.onnx._internal.exporter import _building, _tensors
from torch.onnx._internal.exporter._core import torch_dtype_to_onnx_dtype
from torch.onnx._internal.exporter._torchlib import _torchlib_registry
from torch.onnx._internal.fx.passes import type_promotion

from .lowering import LOWERINGS, MICROSOFT
from .nodes import arguments_of, items_of, value_of

DOMAIN = "lowbit.torch"
# The exporter writes opset 18. lowbit also takes later operators there, such as Attention.
OPSET = 18
_SCALARS = {int: torch.int64, float: torch.float64, bool: torch.bool}
_SCALARS |= {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
# The exporter has one recorder for the process.
_recording = threading.Lock()


class UntranslatableError(Exception):
    """Says why an operator has no ONNX form."""


@dataclass(frozen=True)
class Translation:
    """A function that takes a node's `all_input_nodes`, and gives its result or its used items."""

    function: onnx.FunctionProto
    callees: Sequence[onnx.FunctionProto]


@functools.cache
def _exporters_functions() -> dict[str, Callable[..., Any]]:
    importlib.import_module("onnxscript.function_libs.torch_lib.ops")  # It fills the registry.
    found = {name: each.overloads[0] for name, each in default_registry.items() if each.overloads}
    for each in _torchlib_registry.get_torchlib_ops():
        if not each.is_complex and each.opset_introduced <= OPSET:
            found[_name_of(each.fx_target)] = each.onnx_function
    return found


def _name_of(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target.name())
    return f"{getattr(target, '__module__', '')}::{getattr(target, '__name__', '')}"


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own formulas, for operators that have no ONNX form of their own."""
    return {
        target: formula
        for target, formula in torch._decomp._core_aten_decompositions_post_autograd().items()
        if isinstance(target, torch._ops.OpOverload)
        and target.name() not in _exporters_functions()
        and target.name() not in LOWERINGS
        and torch.Tag.nondeterministic_seeded not in target.tags
    }


@functools.cache
def _promotions() -> Any:
    return type_promotion.TypePromotionTable()


def onnx_type(dtype: torch.dtype) -> ir.DataType:
    return torch_dtype_to_onnx_dtype(dtype)


def type_of(node: Node) -> tuple[ir.DataType, list[int | str]]:
    """The element type and shape, with a name for each free size."""
    value = value_of(node)
    if not isinstance(value, torch.Tensor):
        return onnx_type(_SCALARS[type(value)]), []
    return onnx_type(value.dtype), [_size(size) for size in value.shape]


def _size(size: Any) -> int | str:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else str(size)


class Translator:
    def __init__(self) -> None:
        self._known: dict[Hashable, Translation | str] = {}
        self._numbers = itertools.count()

    def translate(self, node: Node) -> Translation:
        """Raises `UntranslatableError` if the exporter cannot write the operator."""
        key = self.signature(node)
        if key not in self._known:
            try:
                with _recording:
                    self._known[key] = _translate(node, f"f{next(self._numbers)}")
            except UntranslatableError as error:
                self._known[key] = str(error)
            except Exception as error:  # Its functions raise what they like.
                self._known[key] = f"PyTorch's exporter failed: {_first_cause(error)}"
        if isinstance(found := self._known[key], str):
            raise UntranslatableError(found)
        return found

    @staticmethod
    def signature(node: Node) -> Hashable:
        """Equal for nodes that do the same to inputs of the same types and shapes."""
        inputs = node.all_input_nodes
        arguments = map_arg((node.args, node.kwargs), lambda x: (inputs.index(x), type_of(x)))
        return node.target, repr(arguments), tuple(items_of(node))


def _first_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).partition("\n")[0] or type(error).__name__


def _translate(node: Node, name: str) -> Translation:
    opset = onnxscript.values.Opset("", OPSET)
    inputs = {}
    for index, each in enumerate(node.all_input_nodes):
        dtype, shape = type_of(each)
        inputs[each] = _tensors.SymbolicTensor(
            opset, name=f"input{index}", type=ir.TensorType(dtype), shape=ir.Shape(shape)
        )
    recorder = _building.OpRecorder(opset, {})
    with onnxscript.evaluator.default_as(recorder):
        result = _call(node, inputs)
        if isinstance(result, Iterator):
            result = list(itertools.islice(result, len(value_of(node))))
        if not isinstance(value_of(node), list | tuple):
            results = [result]
        elif isinstance(result, Sequence):
            results = [result[index] for index in items_of(node)]
        else:
            results = [opset.SequenceAt(result, index) for index in items_of(node)]
        outputs = [opset.Identity(each) for each in results]
    callees = [each.to_function_proto() for each in recorder.functions.values()]
    opsets = {"": OPSET, MICROSOFT: 1} | {each.domain: 1 for each in callees}
    graph = ir.Graph(list(inputs.values()), outputs, nodes=recorder.nodes, opset_imports=opsets)
    function = ir.Function(DOMAIN, name, graph=graph, attributes=())
    return Translation(ir.serde.serialize_function(function, create_value_info=False), callees)


def _call(node: Node, inputs: dict[Node, Any]) -> Any:
    def convert(argument: Any) -> Any:
        if isinstance(argument, Node):
            return inputs[argument]
        if isinstance(argument, torch.device | torch.memory_format | torch.layout):
            return str(argument)
        return onnx_type(argument) if isinstance(argument, torch.dtype) else argument

    def converted(argument: Any) -> Any:
        result = map_aggregate(argument, convert)
        return list(result) if isinstance(result, list) else result

    name = _name_of(node.target)
    if name in LOWERINGS:
        return LOWERINGS[name](**{key: converted(x) for key, x in arguments_of(node).items()})
    if name not in _exporters_functions():
        raise UntranslatableError("PyTorch's exporter has no ONNX form for it")
    args = [converted(each) for each in node.args]
    kwargs = {key: converted(each) for key, each in node.kwargs.items()}
    if kwargs.get("dtype", 0) is None:
        kwargs["dtype"] = -1  # The exporter's word for none.
    if rule := type_promotion.get_type_promotion_rule(node, _promotions()):
        types = rule.preview_type_promotion(*map_arg((node.args, node.kwargs), value_of))
        for index, dtype in types.args_dtypes.items():
            args[index] = _promoted(args[index], onnx_type(dtype))
        for key, dtype in types.kwargs_dtypes.items():
            kwargs[key] = _promoted(kwargs[key], onnx_type(dtype))
    return _exporters_functions()[name](*args, **kwargs)


def _promoted(argument: Any, dtype: ir.DataType) -> Any:
    """ONNX's operators want operands of one type."""
    if isinstance(argument, list | tuple):
        return [_promoted(each, dtype) for each in argument]
    if not isinstance(argument, ir.Value):
        return float(argument) if dtype.is_floating_point() else argument
    if argument.dtype == dtype:
        return argument
    result = onnxscript.opset18.Cast(argument, to=dtype)
    result.dtype, result.shape = dtype, argument.shape
    return result
