"""`lowbit bench`."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .. import __version__, _onnxruntime
from .._errors import Error, InvalidArgumentError
from .._random_feeds import random_feeds
from .._session import NodeReport
from .._timing import Timing, cosine, describe_machine, race
from . import arguments, display, files, hub, images, language, trace
from .batches import Batches
from .feeds import Feeds, InputFiles, add_inputs, images_of
from .inspect import NODE_HEADINGS, node_cells
from .language import bench as language_bench

Run = Callable[[], list[NDArray[Any]]]

_LOWBIT = f"lowbit {__version__}"
_ROUNDS = 15
_ROUNDS_HELP = f"default: {_ROUNDS}, and 3 for a language model"
_TRACE_HELP = "write each node's median time, laid end to end, as JSON for ui.perfetto.dev"


@dataclass(frozen=True)
class _Result:
    threads: int
    inputs: list[dict[str, Any]]
    readers: list[images.Reader]
    timings: dict[str, Timing]
    """By runtime, lowbit first."""
    cosines: dict[str, float]
    """Between the two runtimes, by output."""
    nodes: list[NodeReport] | None


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "bench",
        "time a model, on random values for each input that has no file",
        "lowbit bench model.onnx --threads 1 --against onnxruntime",
        "lowbit bench resnet18.onnx cat.jpg --profile",
        "lowbit bench model.onnx --shape 8x3x224x224 --trace profile.json",
    )
    language.add_any_model(parser)
    arguments.add_signature(parser)
    add_inputs(parser)
    arguments.add_shapes(parser)
    add = parser.add_argument
    add("--against", choices=["onnxruntime"], help="time this runtime too, and compare outputs")
    add("--profile", action="store_true", help="show each node's time and GOP/s")
    add("--trace", type=Path, metavar="FILE", help=_TRACE_HELP)
    add("--rounds", type=arguments.positive_int, metavar="N", help=_ROUNDS_HELP)
    language_bench.add_options(parser)
    arguments.add_json(parser)
    arguments.add_threads(parser)
    arguments.add_weight_cache(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    if language.is_language_model(args.model):
        if nodes := language_bench.show(args):
            _show_profile(nodes)
        return
    language_bench.check_unused(args)
    args.rounds = args.rounds or _ROUNDS
    model = hub.fetch(args.model, args.cleanup)
    sources = InputFiles(args.inputs)
    if args.trace:
        files.check_target(args.trace, "--trace", [*files.of_model(model), *sources.paths()])
    result = _measure(model, sources, args)
    if args.trace and result.nodes is not None:
        title = f"{model.name}, {_LOWBIT}, {display.machine_text(result.threads)}"
        trace.write(args.trace, result.nodes, title, args.rounds)
    if args.json:
        display.as_json(_report(result))
    else:
        _show(result, args)


def _measure(model: Path, sources: InputFiles, args: argparse.Namespace) -> _Result:
    session = arguments.load_session(model, args, args.threads)
    chooser = images.Chooser(args, [args.model], values_matter=False)
    _, files_given = next(sources.read(session, chooser))
    given = Batches(session, files_given).one_feed()
    shapes = arguments.input_shapes(session, args)
    if both := sorted(shapes.keys() & given.keys()):
        raise InvalidArgumentError(f'input "{both[0]}" has a file, so it takes no --shape')
    feeds = given | random_feeds([v for v in session.get_inputs() if v.name not in given], shapes)

    runs: dict[str, Run] = {_LOWBIT: lambda: session.run(None, feeds)}
    with arguments.asking_for_shapes(session, shapes.keys() | given.keys()):
        outputs = runs[_LOWBIT]()
    cosines = {}
    if args.against:
        peer = f"onnxruntime {_onnxruntime.module().__version__}"
        runs[peer] = _peer_run(model, session.threads, feeds)
        names = (value.name for value in session.get_outputs())
        cosines = dict(zip(names, map(cosine, outputs, runs[peer]()), strict=True))
    timings = race(runs, rounds=args.rounds, threaded=session.threads > 1)
    nodes = session.profile(feeds, args.rounds) if args.profile or args.trace else None
    inputs = [
        {"name": name, "type": str(array.dtype), "shape": array.shape, "random": name not in given}
        for name, array in feeds.items()
    ]
    readers = [each.reader for each in images_of(files_given)]
    return _Result(session.threads, inputs, readers, timings, cosines, nodes)


def _peer_run(model: Path, threads: int, feeds: Feeds) -> Run:
    try:
        session = _onnxruntime.session(model, threads)
        session.run(None, feeds)
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
        raise Error(f"ONNX Runtime cannot run {model}: {str(error).strip()}") from None
    return lambda: session.run(None, feeds)


def _report(result: _Result) -> dict[str, Any]:
    ours, *peers = result.timings.values()
    return {
        "machine": describe_machine(),
        "threads": result.threads,
        "inputs": result.inputs,
        "preprocessing": [reader.report() for reader in result.readers],
        "runtimes": [
            {"name": name, "seconds": timing.seconds, "rounds": timing.rounds}
            for name, timing in result.timings.items()
        ],
        "speedup": ours.speedup_over(peers[0]) if peers else None,
        "cosines": result.cosines or None,
        "nodes": None if result.nodes is None else list(map(asdict, result.nodes)),
    }


def _show(result: _Result, args: argparse.Namespace) -> None:
    display.line(display.machine_text(result.threads))
    for each in result.inputs:
        origin = ", random" if each["random"] else ""
        display.line(f"{each['name']}: {each['type']} {display.shape_text(each['shape'])}{origin}")
    for reader in result.readers:
        display.line(f"Images: {reader.summary()}")
    display.line()
    _show_timings(result.timings)
    for peer in list(result.timings)[1:]:
        _show_speedup(result.timings[_LOWBIT], result.timings[peer], peer)
    for name, value in result.cosines.items():
        display.line(f"{name}: cosine {value:.6f} between the two")
    if args.profile and result.nodes is not None:
        _show_profile(result.nodes)
    if args.trace:
        display.line()
        display.line(f"Wrote {args.trace} for ui.perfetto.dev: median times, laid end to end.")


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
