"""`lowbit compare`."""

import argparse
import dataclasses
from itertools import chain
from pathlib import Path

from ..._compare.report import Comparison
from ..._files import require_onnx
from ..._repeatable import RepeatableSession
from ..._replacing import replacing
from ..._session import InferenceSession
from ..._timing import describe_machine
from .. import arguments, display, files, hub, language, samples
from ..language import compare as language_models
from ..samples import Samples
from . import wording
from .command import quantize_command
from .page import page


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "compare",
        "show which layers of a quantized model, from any tool, lose its accuracy",
        "lowbit compare cnn.onnx int8.onnx --data photos/ --preprocess imagenet --html report.html",
        "lowbit compare minilm.onnx minilm.int8.onnx --data sentences.npz --json",
        "lowbit compare smollm2/ smollm2.gguf --data text.txt",
    )
    language.add_any_model(parser, "reference", "FLOAT", "the model that was quantized: ")
    language.add_any_model(parser, "quantized", "QUANTIZED", "the result, in any form: ")
    samples.add_options(parser, "--data", required=True)
    add = parser.add_argument
    add("--html", type=Path, metavar="FILE", help="also write one self-contained page with plots")
    arguments.add_json(parser)
    arguments.add_threads(parser)
    arguments.add_weight_cache(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    if language_models.applies(args):
        language_models.execute(args)
        return
    from ..._compare.measuring import compare  # It imports onnx, which is slow.

    paths = hub.fetch(args.reference, args.cleanup), hub.fetch(args.quantized, args.cleanup)
    for path in paths:
        require_onnx(path, "compare")
    if args.html:
        files.check_target(args.html, "--html", [*chain(*map(files.of_model, paths)), args.data])
    sessions: list[InferenceSession] = [
        RepeatableSession(path, threads=args.threads, weight_cache=args.weight_cache)
        for path in paths
    ]
    arguments.warn_of_unused_cache(sessions[0].weight_cache)
    data = Samples(args.data, sessions[0].get_inputs(), args, [args.reference, args.quantized])
    if args.html:
        files.check_target(args.html, "--html", data.files())
    with display.progress_bar() as progress:
        result = compare(paths, sessions, data.tracked(progress, "Comparing"))
    data.warn_of_skipped()

    prepared = [f"Images: {data.reader.summary()}"] if data.reader else []
    context = [data.summary(), *prepared, display.machine_text(sessions[0].threads)]
    command = quantize_command(result.advice, args) if result.advice else None
    if args.json:
        setting = {"machine": describe_machine(), "threads": sessions[0].threads}
        display.as_json(data.report() | setting | dataclasses.asdict(result) | {"command": command})
    else:
        _show(result, context, command)
    if args.html:
        text = page(result, paths, context, command)
        with replacing(args.html) as partial:
            partial.write_text(text, encoding="utf-8")


def _show(result: Comparison, context: list[str], command: str | None) -> None:
    rows = [[str(i), *wording.layer_cells(layer)] for i, layer in enumerate(result.layers, 1)]
    headings, numeric = ["#", *wording.LAYER_HEADINGS], ("#", *wording.LAYER_FIGURES)
    display.table(headings, rows, numeric=numeric, optional=("operators", "runs in"))
    display.line()
    display.line("own: the SQNR of the layer alone; so far: with all before it. Less is worse.")
    for text in (wording.time_text(result), *context):
        display.line(text)
    if result.unmatched:
        display.line()
        display.line("These layers have no figures of their own:")
        for layer in result.unmatched:
            display.line(f"  {layer.name}: {wording.unmatched_text(layer)}")
    if result.effects:
        display.line()
        rows = [
            [_number(result, each.name), each.name, display.decibel_text(each.sqnr)]
            for each in result.effects[: wording.WORST_COUNT]
        ]
        headings = ["#", "harms the output most", "output's SQNR from it alone"]
        display.table(headings, rows, numeric=headings[::2])
    display.line()
    headings, rows = wording.output_table(result)
    display.table(headings, rows, numeric=headings[1:])
    if result.advice:
        display.line()
        display.line(wording.advice_text(result.advice))
        display.line(f"  {command}")


def _number(result: Comparison, name: str) -> str:
    position = result.position(name)
    return "" if position is None else str(position + 1)
