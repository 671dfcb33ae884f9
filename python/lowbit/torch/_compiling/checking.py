"""Comparing a piece with PyTorch in its first call, and finding the operators at fault.

The exporter passes over some options of some operators without a word, and writes forms that
lowbit refuses. Either way those operators stay in PyTorch.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from ..._errors import Error
from .nodes import is_item, value_of
from .partition import Stage
from .piece import Context, Piece
from .report import open_report

# The error's norm over the result's. Rounding stays far below the first. Where values are rounded
# to 16 or 8 bits, a step's difference spreads through the layers.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 0.3
_COARSE = (torch.float16, torch.bfloat16, torch.int8, torch.uint8)


def find_faults(piece: Piece, arguments: Sequence[Any], context: Context) -> dict[Node, str]:
    """The nodes that must stay in PyTorch, with reasons. It also sets the piece's layouts."""
    try:
        pairs = zip(piece.inputs, arguments, strict=True)
        varied = [each if node in context.constants else _varied(each) for node, each in pairs]
        expected, arguments = piece.in_pytorch(*varied), varied
    except (RuntimeError, IndexError):  # The model may not take such values.
        expected = piece.in_pytorch(*arguments)
    piece.layouts = [_layout(each) for each in expected]
    token = open_report.set(None)
    try:
        if (fault := _fault(piece, arguments, expected)) is None:
            return {}
        faults = _faults_of_single_nodes(piece, arguments, context)
    finally:
        open_report.reset(token)
    return faults or {node: fault for node in piece.stage.nodes if node.op == "call_function"}


def _varied(value: Any) -> Any:
    """A first call often gets zeros or ones, on which wrong operators may be right."""
    is_real = isinstance(value, Tensor) and value.is_floating_point() and value.numel() > 1
    if not is_real or value.min() != value.max():
        return value
    return torch.empty_like(value).normal_(generator=torch.Generator().manual_seed(0))


def _layout(tensor: Tensor) -> list[int] | None:
    if tensor.is_contiguous():
        return None
    return sorted(range(tensor.dim()), key=tensor.stride, reverse=True)


def _fault(piece: Piece, arguments: Sequence[Any], expected: Sequence[Any]) -> str | None:
    try:
        results = piece.in_lowbit(*arguments)
    except Error as error:
        return f"lowbit refused it: {error}"
    values = tree_leaves([value_of(node) for node in (*piece.inputs, *piece.stage.nodes)])
    is_coarse = any(getattr(value, "dtype", None) in _COARSE for value in values)
    tolerance = _COARSE_TOLERANCE if is_coarse else _TOLERANCE
    for ours, theirs in zip(results, expected, strict=True):
        if not _agree(ours, torch.as_tensor(theirs), tolerance):
            return "its ONNX form gives another result"
    return None


def _agree(ours: Tensor, theirs: Tensor, tolerance: float) -> bool:
    if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
        return False
    if not ours.is_floating_point() and (tolerance == _TOLERANCE or ours.dtype not in _COARSE):
        # Labels of quantized scores may change where two are close.
        wrong = int((ours != theirs).sum())
        return wrong == 0 or bool(tolerance != _TOLERANCE and wrong <= tolerance * ours.numel())
    ours, theirs = ours.double(), theirs.double()
    is_same = (ours == theirs) | (ours.isnan() & theirs.isnan())
    error = torch.where(is_same, 0, ours - theirs).norm()
    # A mask's huge values would hide any error in the rest.
    size = torch.where(theirs.abs() < 1e30, theirs, 0).norm()
    return bool(error <= tolerance * size)


def _faults_of_single_nodes(
    piece: Piece, arguments: Sequence[Any], context: Context
) -> dict[Node, str]:
    values = dict(zip(piece.inputs, arguments, strict=True))
    last_readers = {each: node for node in piece.stage.nodes for each in node.all_input_nodes}
    verdicts: dict[Hashable, str | None] = {}
    faults = {}
    for node in piece.stage.nodes:
        if node.op == "get_attr":
            values[node] = getattr(context.module, node.target)
            continue
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = node.target(*args, **kwargs)
        if not is_item(node) and node not in context.refused:
            if (key := context.translator.signature(node)) not in verdicts:
                verdicts[key] = _fault_alone(node, values, context)
            if fault := verdicts[key]:
                faults[node] = fault
        for each in node.all_input_nodes:
            if last_readers[each] is node:
                del values[each]
    return faults


def _fault_alone(node: Node, values: dict[Node, Any], context: Context) -> str | None:
    items = [user for user in node.users if is_item(user)]
    fixed = {each for each in node.all_input_nodes if each in context.constants}
    fixed = {each for each in fixed if isinstance(values[each], Tensor)}
    stage = Stage(True, [node, *sorted(items)], items or [node])
    alone = Piece(stage, replace(context, constants=fixed, wasted_loads=Counter()))
    expected = [values[node][item.args[1]] for item in items] or [values[node]]
    return _fault(alone, [values[each] for each in alone.inputs], expected)
