"""`lowbit bench`."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from .. import __version__, _onnxruntime
from .._errors import Error, InvalidArgumentError
from .._session import InferenceSession, NodeReport
from .._timing import Timing, cosine, describe_machine, race
from . import arguments, display
from .feeds import Feeds, add_inputs, random_feeds, read_inputs
from .inspect import NODE_HEADINGS, node_cells

Run = Callable[[], list[NDArray[Any]]]

_LOWBIT = f"lowbit {__version__}"


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "bench",
        "time a model, on random values for each input that has no file",
        "lowbit bench model.onnx --threads 1 --against onnxruntime",
        "lowbit bench resnet18.onnx cat.jpg --profile",
        "lowbit bench model.onnx --shape 8x3x224x224",
    )
    arguments.add_model(parser)
    add_inputs(parser)
    arguments.add_shapes(parser)
    add = parser.add_argument
    add("--against", choices=["onnxruntime"], help="time this runtime too, and compare outputs")
    add("--profile", action="store_true", help="show each node's time and GOP/s")
    add("--rounds", type=arguments.positive_int, default=15, metavar="N", help="default: 15")
    arguments.add_threads(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    session = InferenceSession(args.model, threads=args.threads)
    feeds = read_inputs(session, args).feeds
    shapes = arguments.input_shapes(session, args)
    if both := sorted(shapes.keys() & feeds.keys()):
        raise InvalidArgumentError(f'input "{both[0]}" has a file, so it takes no --shape')
    invented = random_feeds([v for v in session.get_inputs() if v.name not in feeds], shapes)
    feeds |= invented

    runs: dict[str, Run] = {_LOWBIT: lambda: session.run(None, feeds)}
    outputs = runs[_LOWBIT]()
    if args.against:
        peer = f"onnxruntime {_onnxruntime.module().__version__}"
        runs[peer] = _peer_run(args, session.threads, feeds)

    display.line(f"{describe_machine()}, {display.count_text(session.threads, 'thread')}")
    for name, array in feeds.items():
        origin = ", random" if name in invented else ""
        display.line(f"{name}: {array.dtype} {display.shape_text(array.shape)}{origin}")
    display.line()
    timings = race(runs, rounds=args.rounds, threaded=session.threads > 1)
    _show_timings(timings)
    if args.against:
        _show_speedup(timings[_LOWBIT], timings[peer], peer)
        for value, ours, theirs in zip(session.get_outputs(), outputs, runs[peer](), strict=True):
            display.line(f"{value.name}: cosine {cosine(ours, theirs):.6f} between the two")
    if args.profile:
        _show_profile(session.profile(feeds, args.rounds))


def _peer_run(args: argparse.Namespace, threads: int, feeds: Feeds) -> Run:
    try:
        session = _onnxruntime.session(args.model, threads)
        session.run(None, feeds)
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
        raise Error(f"ONNX Runtime cannot run {args.model}: {str(error).strip()}") from None
    return lambda: session.run(None, feeds)


def _show_timings(timings: dict[str, Timing]) -> None:
    numeric = ("median", "fastest round", "slowest round")
    rows = [
        [name, *map(display.duration_text, (time.seconds, min(time.rounds), max(time.rounds)))]
        for name, time in timings.items()
    ]
    display.table(["runtime", *numeric], rows, numeric=numeric)


def _show_speedup(ours: Timing, theirs: Timing, peer: str) -> None:
    by_round = ours.speedups_over(theirs)
    display.line()
    display.line(
        f"lowbit runs at {ours.speedup_over(theirs):.2f}x the speed of {peer} "
        f"({min(by_round):.2f}x to {max(by_round):.2f}x by round)"
    )


def _show_profile(nodes: Sequence[NodeReport]) -> None:
    total = sum(node.seconds for node in nodes)

    def figures(seconds: float, operations: float) -> list[str]:
        share = f"{seconds / total:.1%}" if total else ""
        rate = f"{operations / seconds / 1e9:.1f}" if operations and seconds else ""
        return [display.duration_text(seconds), share, rate]

    rows = [[*node_cells(node), *figures(node.seconds, node.operations)] for node in nodes]
    blanks = [""] * (len(NODE_HEADINGS) - 1)
    rows.append(["total", *blanks, *figures(total, sum(node.operations for node in nodes))])
    numeric = ("time", "share", "GOP/s")
    display.line()
    display.table([*NODE_HEADINGS, *numeric], rows, numeric=numeric)
