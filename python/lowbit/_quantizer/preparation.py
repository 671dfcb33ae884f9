"""Bringing a source into the form in which a mode finds most of its layers."""

import dataclasses

from .._onnx.graph import Graph
from .._onnx.loading import with_open_bodies, with_opset
from .._onnx.nodes import replace_all
from .._onnx.widening import widened
from .half import HalfMode
from .mode import Mode
from .plain_products import make_products_plain

_NARROW = ("float16", "bfloat16")


def prepared(graph: Graph, mode: Mode) -> Graph:
    """It computes what `graph` does. Where nodes of several bodies share a name that is excluded,
    the mode's options come to exclude them all."""
    graph = with_open_bodies(with_opset(graph, mode.opset()))
    # What an earlier quantization noted is about another source.
    notes = graph.header.metadata_props
    replace_all(notes, [each for each in notes if each.key != "lowbit.equalization"])
    excluded = mode.options.exclude
    namesakes = {new for new, old in graph.places.source_names.items() if old in excluded}
    mode.options = dataclasses.replace(mode.options, exclude=excluded | namesakes)
    weights = (
        graph.constants[name]
        for node in graph.nodes()
        if node.op_type in mode.OPERATORS
        for name in node.input[:2]
        if name in graph.constants
    )
    for dtype in sorted({array.dtype for array in weights}, key=str):
        is_foreign = dtype.name in _NARROW and dtype.name not in mode.WEIGHT_TYPES
        if is_foreign and not isinstance(mode, HalfMode):
            graph = widened(graph, dtype)
    make_products_plain(graph, mode.options.exclude)
    return graph
