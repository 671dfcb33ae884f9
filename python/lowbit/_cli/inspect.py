"""`lowbit inspect`."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any

from .._session import InferenceSession, NodeArg, NodeReport
from . import arguments, display, hub, language
from .language import inspect as language_inspect

NODE_HEADINGS = ("node", "operator", "precision", "kernel", "output")


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "inspect",
        "list a model's inputs and outputs, and each node's precision and kernel",
        "lowbit inspect model.onnx",
        "lowbit inspect model.onnx --shape image=8x3x224x224",
        "lowbit inspect hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx --json",
    )
    language.add_any_model(parser)
    arguments.add_signature(parser)
    arguments.add_shapes(parser)
    arguments.add_weight_cache(parser)
    arguments.add_json(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    if language.is_language_model(args.model):
        if nodes := language_inspect.show(args):
            _show_nodes(nodes)
        return
    session = arguments.load_session(hub.fetch(args.model, args.cleanup), args, threads=1)
    shapes = arguments.input_shapes(session, args)
    if not args.json:
        # These come first, because they help to mend a shape that `describe` refuses.
        _show_values("input", session.get_inputs())
        _show_values("output", session.get_outputs())
    with arguments.asking_for_shapes(session, shapes):
        nodes = session.describe(shapes)
    if args.json:
        display.as_json(_report(session, nodes))
        return
    _show_nodes(nodes)


def _show_nodes(nodes: Sequence[NodeReport]) -> None:
    display.table(NODE_HEADINGS, map(node_cells, nodes))
    display.line()
    _show_precisions(nodes)


def node_cells(node: NodeReport) -> list[str]:
    return [node.name, node.op, node.precision, node.kernel, display.shape_text(node.output_shape)]


def _report(session: InferenceSession, nodes: Sequence[NodeReport]) -> dict[str, Any]:
    return {
        "inputs": list(map(_value_report, session.get_inputs())),
        "outputs": list(map(_value_report, session.get_outputs())),
        "nodes": [dataclasses.asdict(node) | {"seconds": None} for node in nodes],
        "metadata": dataclasses.asdict(session.get_modelmeta()),
    }


def _value_report(value: NodeArg) -> dict[str, Any]:
    return {key: item for key, item in dataclasses.asdict(value).items() if item is not None}


def _show_values(heading: str, values: Sequence[NodeArg]) -> None:
    rows = [[value.name, value.type, display.shape_text(value.shape)] for value in values]
    headings = [heading, "type", "shape"]
    if any(value.scale for value in values):
        headings += ["scale", "zero point"]
        for row, value in zip(rows, values, strict=True):
            row += [f"{value.scale:.9g}", str(value.zero_point)] if value.scale else ["", ""]
    display.table(headings, rows)
    display.line()


def _show_precisions(nodes: Sequence[NodeReport]) -> None:
    """Sums up by precision, so that a fall-back to float stands out in a long list."""
    total = sum(node.operations for node in nodes)
    rows = []
    for precision in dict.fromkeys(node.precision for node in nodes):
        group = [node for node in nodes if node.precision == precision]
        operations = sum(node.operations for node in group)
        share = f"{operations / total:.1%}" if total else ""
        operators = ", ".join(dict.fromkeys(node.op for node in group))
        rows.append([precision, str(len(group)), f"{operations / 1e6:,.2f}", share, operators])
    numeric = ("nodes", "MOP", "share")
    display.table(["precision", *numeric, "operators"], rows, numeric=numeric)
