"""Rewriting a node for a later opset, so that it computes what the runtime computes for it now.

ONNX's own converter changes the meaning of several operators, and refuses those that it does not
know. `_STEPS` holds every change to the schema of an operator that the runtime has, but for those
that only allow more: new types, and new attributes or inputs whose default is the old behaviour.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, TypeProto, helper, numpy_helper

from .._errors import UnsupportedError
from .nodes import Names, attribute, operator, optional_input, replace_all

# From this opset, CastLike gives a constant the type of a value whose type is not known.
TYPELESS_OPSET = 15


@dataclass
class Upgrade:
    """To `opset`, which is at least 11. Known types and constants only simplify the result."""

    opset: int
    names: Names
    types: Mapping[str, TypeProto] = field(default_factory=dict)
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    lacks_types: bool = False
    """Whether it wrote a node that needs `TYPELESS_OPSET`."""

    def apply(self, node: NodeProto, opset: int) -> list[NodeProto]:
        """Changes a node of this opset, though not its bodies, and returns it among the nodes that
        it now needs, in running order."""
        edit = _Edit(self, node)
        for since, step in _STEPS.get(operator(node), ()) if node.output else ():
            if opset < since <= self.opset:
                step(edit)
        return edit.nodes


class _Edit:
    def __init__(self, upgrade: Upgrade, node: NodeProto) -> None:
        self.upgrade = upgrade
        self.node = node
        self.nodes = [node]
        self._position = 0

    def take(self, name: str, default: Any = None) -> Any:
        """Removes an attribute, and returns its value."""
        value = attribute(self.node, name, default)
        replace_all(self.node.attribute, [a for a in self.node.attribute if a.name != name])
        return value

    def set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            self.take(name)
            self.node.attribute.append(helper.make_attribute(name, value))

    def set_input(self, index: int, value: str) -> None:
        self.node.input.extend([""] * (index + 1 - len(self.node.input)))
        self.node.input[index] = value

    def before(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Adds a node that runs before this one, and returns its output."""
        output = self.upgrade.names.fresh(f"{self.node.output[0]}_{op_type}")
        self.nodes.insert(self._position, helper.make_node(op_type, inputs, [output], **attributes))
        self._position += 1
        return output

    def after(self, index: int, op_type: str, *inputs: str, **attributes: Any) -> None:
        """Passes one of the node's outputs through another node."""
        output = self.node.output[index]
        self.node.output[index] = inner = self.upgrade.names.fresh(f"{output}_before_{op_type}")
        self.nodes.append(helper.make_node(op_type, [inner, *inputs], [output], **attributes))

    def constant(self, values: ArrayLike, dtype: Any = np.int64) -> str:
        with np.errstate(over="ignore"):
            array = np.asarray(values).astype(dtype)
        return self.before("Constant", value=numpy_helper.from_array(array))

    def data_type(self) -> int:
        """ONNX's code for the type of the first input, or 0 if CastLike has to find it."""
        code: int = self.upgrade.types.get(self.node.input[0], TypeProto()).tensor_type.elem_type
        self.upgrade.lacks_types |= not code
        return code

    def scalar(self, value: float) -> str:
        """A constant with the type of the first input."""
        if code := self.data_type():
            return self.constant(value, helper.tensor_dtype_to_np_dtype(code))
        return self.before("CastLike", self.constant(value, np.float32), self.node.input[0])


def _as_inputs(edit: _Edit, names: Sequence[str], dtype: Any = np.int64) -> None:
    """Attributes that became the inputs after the first."""
    for index, name in enumerate(names, 1):
        if (values := edit.take(name)) is not None:
            edit.set_input(index, edit.constant(np.ravel(values), dtype))


def _clip_limits(edit: _Edit) -> None:
    for index, name in enumerate(("min", "max"), 1):
        if (limit := edit.take(name)) is not None:
            edit.set_input(index, edit.scalar(limit))


def _pad_inputs(edit: _Edit) -> None:
    _as_inputs(edit, ["pads"])
    if value := edit.take("value"):
        edit.set_input(2, edit.scalar(value))


def _resize(edit: _Edit) -> None:
    """The old operators have no half-pixel offset. They take the nearest cell by rounding up along
    an axis that shrinks, and down along one that grows, where a new node has one rule for all."""
    node, mapping = edit.node, {"coordinate_transformation_mode": "asymmetric"}
    data, scales = node.input[:2]
    region = edit.constant([], np.float32)
    node.op_type = "Resize"
    edit.set(**mapping)
    if attribute(node, "mode", b"nearest") == b"nearest":
        known = edit.upgrade.constants.get(scales)
        only_shrinks = known is not None and (known <= 1).all()
        edit.set(nearest_mode="ceil" if only_shrinks else "floor")
        if known is None or not (only_shrinks or (known >= 1).all()):
            one = edit.constant(1, np.float32)
            shrinking = edit.before("Min", scales, one)
            data = edit.before("Resize", data, region, shrinking, nearest_mode="ceil", **mapping)
            scales = edit.before("Max", scales, one)
    replace_all(node.input, [data, region, scales])


def _resize_without_empty_inputs(edit: _Edit) -> None:
    for index in (1, 2):
        known = edit.upgrade.constants.get(optional_input(edit.node, index))
        if known is not None and known.size == 0:
            edit.set_input(index, "")


def _along_one_axis(edit: _Edit) -> None:
    """The old operators count all axes from `axis` on as one."""
    data, axis = edit.node.input[0], edit.take("axis", 1)
    edit.set(axis=-1)
    rank = len(edit.upgrade.types.get(data, TypeProto()).tensor_type.shape.dim)
    if axis not in (-1, rank - 1):
        edit.set_input(0, edit.before("Flatten", data, axis=axis))
        keeps_zeros = {"allowzero": 1} if edit.upgrade.opset >= 14 else {}
        edit.after(0, "Reshape", edit.before("Shape", data), **keeps_zeros)


def _split_evenly(edit: _Edit) -> None:
    if not optional_input(edit.node, 1):
        del edit.node.input[1:]
        edit.set(num_outputs=len(edit.node.output))


def _boolean_mask(edit: _Edit) -> None:
    if not any(edit.node.output[1:]):
        return
    if code := edit.data_type():
        edit.after(1, "Cast", to=code)
    else:
        edit.after(1, "CastLike", edit.node.input[0])


def _spatial_statistics(edit: _Edit) -> None:
    """Statistics for each position have no operator any more, so they get the formula."""
    node = edit.node
    if edit.take("spatial", 1):
        return
    data, scale, bias, mean, variance = node.input
    epsilon = edit.scalar(attribute(node, "epsilon", 1e-5))
    deviation = edit.before("Sqrt", edit.before("Add", variance, epsilon))
    factors = edit.before("Div", scale, deviation)
    scaled = edit.before("Mul", edit.before("Sub", data, mean), factors)
    node.CopyFrom(helper.make_node("Add", [scaled, bias], node.output[:1], node.name))


def _without_training_outputs(edit: _Edit) -> None:
    del edit.node.output[1:]


def _scales_for_each_channel(edit: _Edit) -> None:
    """The old operator has a scale and a bias for each group."""
    node = edit.node
    channels = edit.before("Shape", node.input[0], start=1, end=2)
    repeats = edit.before("Div", channels, edit.constant([attribute(node, "num_groups")]))
    for index in (1, 2):
        column = edit.before("Reshape", node.input[index], edit.constant([-1, 1]))
        repeated = edit.before("Expand", column, repeats)
        edit.set_input(index, edit.before("Reshape", repeated, edit.constant([-1])))


def _grid_filter(edit: _Edit) -> None:
    edit.set(mode=edit.take("mode", b"bilinear").removeprefix(b"bi"))


def _scatter_elements(edit: _Edit) -> None:
    edit.node.op_type = "ScatterElements"


def _transform_axis(edit: _Edit) -> None:
    edit.set_input(2, edit.constant(edit.take("axis", 1)))


def _batched_scan(edit: _Edit) -> None:
    raise UnsupportedError("a Scan of opset 8 has no later form; export the model in a later opset")


_Steps: TypeAlias = Sequence[tuple[int, Callable[[_Edit], object]]]

_AXES = partial(_as_inputs, names=["axes"])
_RESIZING: _Steps = [(9, partial(_as_inputs, names=["scales"], dtype=np.float32)), (11, _resize)]
_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
# For each operator, the opsets that changed it, and what a node needs to cross each.
_STEPS: dict[str, _Steps] = {
    "BatchNormalization": [(9, _spatial_statistics), (14, _without_training_outputs)],
    "Clip": [(11, _clip_limits)],
    "DFT": [(20, _transform_axis)],
    "Dropout": [(10, _boolean_mask), (12, lambda edit: edit.take("ratio"))],
    "GridSample": [(20, _grid_filter)],
    "GroupNormalization": [(21, _scales_for_each_channel)],
    "Pad": [(11, _pad_inputs)],
    "ReduceSum": [(13, _AXES)],
    **{f"Reduce{kind}": [(18, _AXES)] for kind in _REDUCTIONS},
    "Resize": [*_RESIZING, (13, _resize_without_empty_inputs)],
    "RoiAlign": [(16, lambda edit: edit.set(coordinate_transformation_mode="output_half_pixel"))],
    "Scan": [(9, _batched_scan)],
    "Scatter": [(11, _scatter_elements)],
    "Slice": [(10, partial(_as_inputs, names=["starts", "ends", "axes"]))],
    **{kind: [(13, _along_one_axis)] for kind in ("Hardmax", "LogSoftmax", "Softmax")},
    "Split": [(13, partial(_as_inputs, names=["split"])), (18, _split_evenly)],
    "Squeeze": [(13, _AXES)],
    "TopK": [(10, partial(_as_inputs, names=["k"]))],
    "Unsqueeze": [(13, _AXES)],
    "Upsample": _RESIZING,
}
