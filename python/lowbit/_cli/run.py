"""`lowbit run`."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .._dtypes import plain
from .._errors import InvalidArgumentError
from .._session import InferenceSession, check_arrays
from . import arguments, classes, display, files, hub, images
from .batches import Batches
from .feeds import Feeds, InputFiles, add_inputs, images_of
from .folders import Skipped
from .outputs import FIGURES, Archive, Summary

_DEFAULT_TOP = 5


def _npz_path(text: str) -> Path:
    if Path(text).suffix.lower() != ".npz":
        raise argparse.ArgumentTypeError(f"{text!r} must end in .npz")
    return Path(text)


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "run",
        "run a model on arrays or images",
        "lowbit run resnet18.onnx cat.jpg --preprocess imagenet --labels imagenet_labels.txt",
        "lowbit run model.onnx x.npy --output y.npz",
        "lowbit run model.onnx ids=ids.npy mask=mask.npy --select logits",
    )
    arguments.add_model(parser)
    arguments.add_signature(parser)
    add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", type=_npz_path, metavar="FILE", help="write the outputs to an .npz file")
    add("--select", action="append", metavar="NAME", help="keep only this output; may be repeated")
    add("--top", type=arguments.positive_int, metavar="K", help="show the K best classes")
    add("--labels", type=Path, metavar="FILE", help="the classes' names, one a line")
    arguments.add_json(parser)
    arguments.add_threads(parser)
    arguments.add_weight_cache(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    labels = files.read_labels(args.labels) if args.labels else None
    model = hub.fetch(args.model, args.cleanup)
    given = InputFiles(args.inputs)
    if args.output:
        sources = [*files.of_model(model), *given.paths(), *filter(None, [args.labels])]
        files.check_target(args.output, "--output", sources)
    session = arguments.load_session(model, args, args.threads)
    names = list(dict.fromkeys(args.select or (value.name for value in session.get_outputs())))
    check_arrays(value for value in session.get_outputs() if value.name in names)

    summaries = {name: Summary(name) for name in names}
    ranker, has_classes = classes.Ranker(args.top or _DEFAULT_TOP), False
    archive = Archive(args.output, args.cleanup) if args.output else None
    row_files: list[Path] = []
    for file, inputs in given.read(session, images.Chooser(args, [args.model])):
        pictures = images_of(inputs)
        paths = pictures[0].paths if pictures else []
        row_files += [] if file else paths
        for part in Batches(session, inputs).results(names, among_others=file is not None):
            for name, array in part.items():
                summaries[name].add(array)
            if (rows := _class_scores(args, part, image_count=len(paths))) is not None:
                if labels is not None:
                    classes.check_labels(labels, args.labels, rows)
                ranker.add(_dequantized(rows, session, names[0]))
                has_classes = True
                row_files += [file] * len(rows) if file else []
            if archive:
                archive.add(part)
    if archive:
        archive.write()

    rankings = ranker.rankings(model, names[0], labels, row_files) if has_classes else None
    reports = [summary.report() for summary in summaries.values()]
    _show(reports, rankings, [each.reader for each in pictures], given.skipped, as_json=args.json)


def _show(
    outputs: list[dict[str, Any]],
    rankings: list[classes.Ranking] | None,
    readers: list[images.Reader],
    skipped: list[Skipped],
    *,
    as_json: bool,
) -> None:
    if as_json:
        ranked = None if rankings is None else list(map(dataclasses.asdict, rankings))
        preprocessing = [reader.report() for reader in readers]
        report = {"outputs": outputs, "classes": ranked, "preprocessing": preprocessing}
        display.as_json({**report, "skipped": list(map(dataclasses.asdict, skipped))})
        return
    if rankings is not None:
        classes.show(rankings)
    else:
        display.table(["output", "type", "shape", *FIGURES], map(_cells, outputs), numeric=FIGURES)
    if readers:
        display.line()
    for reader in readers:
        display.line(f"Images: {reader.summary()}")


def _class_scores(
    args: argparse.Namespace, outputs: Feeds, *, image_count: int
) -> NDArray[Any] | None:
    """The first output's rows, if classes were asked for or are plainly what is wanted."""
    name, output = next(iter(outputs.items()))
    is_one_for_each = output.ndim == 1 and image_count > 1
    rows = None if is_one_for_each else classes.score_rows(plain(output))
    if not args.top and not args.labels:
        return rows if image_count and len(outputs) == 1 and not args.output else None
    if rows is None:
        raise InvalidArgumentError(
            f'--top and --labels need scores of shape [batch, classes], but output "{name}" has '
            f"shape {display.shape_text(output.shape)}"
        )
    return rows


def _dequantized(scores: NDArray[Any], session: InferenceSession, output: str) -> NDArray[Any]:
    value = next(each for each in session.get_outputs() if each.name == output)
    return (scores.astype(float) - (value.zero_point or 0)) * value.scale if value.scale else scores


def _cells(summary: dict[str, Any]) -> list[str]:
    figures = ("" if summary[key] is None else f"{summary[key]:.6g}" for key in FIGURES)
    return [summary["name"], summary["type"], display.shape_text(summary["shape"]), *figures]
