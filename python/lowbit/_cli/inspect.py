"""`lowbit inspect`."""

import argparse
from collections.abc import Sequence

from .._session import InferenceSession, NodeArg, NodeReport
from . import arguments, display

NODE_HEADINGS = ("node", "operator", "precision", "kernel", "output")


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "inspect",
        "list a model's inputs and outputs, and each node's precision and kernel",
        "lowbit inspect model.onnx",
        "lowbit inspect model.onnx --shape image=8x3x224x224",
    )
    arguments.add_model(parser)
    arguments.add_shapes(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    session = InferenceSession(args.model, threads=1)
    shapes = arguments.input_shapes(session, args)
    _show_values("input", session.get_inputs())
    _show_values("output", session.get_outputs())
    nodes = session.describe(shapes)
    display.table(NODE_HEADINGS, map(node_cells, nodes))
    display.line()
    _show_precisions(nodes)


def node_cells(node: NodeReport) -> list[str]:
    return [node.name, node.op, node.precision, node.kernel, display.shape_text(node.output_shape)]


def _show_values(heading: str, values: Sequence[NodeArg]) -> None:
    rows = [[value.name, value.type, display.shape_text(value.shape)] for value in values]
    display.table([heading, "type", "shape"], rows)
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
