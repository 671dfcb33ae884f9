"""Which operators must stay in PyTorch, whatever the exporter would write for them."""

import operator

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from .nodes import arguments_of, value_of

_TYPES = {torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.bool}
_TYPES |= {torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
# The exporter would round a negative quotient the wrong way, so only sizes are divided.
_SIZE_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.neg)
_SIZE_DIVISIONS = (operator.floordiv, operator.mod)
_READ_MEMORY = ("as_strided", "_reshape_alias", "sym_stride", "sym_storage_offset", "resize", "set")


def is_random(node: Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    return bool(arguments_of(node).get("dropout_p", True))


def has_effects(node: Node) -> bool:
    """Whether the node must run in each call, in its place among others of its kind."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return isinstance(node.target, torch._ops.HigherOrderOperator)
    schema = node.target._schema
    is_foreign = node.target.namespace not in ("aten", "prims", "lowbit", "quantized_decomposed")
    return bool(schema.is_mutable or not schema.returns or is_foreign or is_random(node))


def objection(node: Node) -> str | None:
    """Why lowbit must not run the node; None if it may."""
    if is_random(node):
        return "it draws from PyTorch's random generator"
    if has_effects(node):
        return "it is a custom operator, a check or control flow"
    values = tree_leaves([value_of(each) for each in (node, *node.all_input_nodes)])
    if not isinstance(node.target, torch._ops.OpOverload):
        return None if _is_size_arithmetic(node) else "it computes with Python's numbers"
    if node.target._opname.startswith(_READ_MEMORY):
        return "it depends on the layout of memory"
    gives_tensors = all(
        isinstance(each, torch.Tensor | None) for each in tree_leaves(value_of(node))
    )
    if not gives_tensors and node.target._opname not in ("sym_size", "sym_numel"):
        return "it computes with Python's numbers"
    for value in values:
        if not isinstance(value, torch.Tensor):
            continue
        if not value.is_cpu or value.layout != torch.strided or value.is_neg():
            return "a tensor is not a plain one on the CPU"
        if value.dtype not in _TYPES:
            return f"lowbit does not compute in {value.dtype}"
        if value.dtype == torch.float64 and value.dim() > 1:
            return "PyTorch is faster in float64"
    return None


def _is_size_arithmetic(node: Node) -> bool:
    values = [value_of(each) for each in (node, *node.all_input_nodes)]
    if not all(isinstance(value, int | torch.SymInt) for value in values):
        return False
    if node.target in _SIZE_DIVISIONS:
        operands = [value_of(each) if isinstance(each, Node) else each for each in node.args]
        return all(statically_known_true(each >= 0) for each in operands)
    return node.target in (*_SIZE_ARITHMETIC, torch.sym_max, torch.sym_min, torch.sym_sum)
