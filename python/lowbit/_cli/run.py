"""`lowbit run`."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dtypes import plain
from .._errors import InvalidArgumentError
from .._session import InferenceSession
from . import arguments, classes, display, files, hub
from .feeds import Feeds, Inputs, add_inputs, input_files, read_inputs

_DEFAULT_TOP = 5
# Many images run in batches of this size, to bound the memory of the activations.
_IMAGE_BATCH = 8
_FIGURES = ("min", "mean", "max")


def _npz_path(text: str) -> Path:
    if Path(text).suffix.lower() != ".npz":
        raise argparse.ArgumentTypeError(f"{text!r} must end in .npz")
    return Path(text)


def add_parser(commands: arguments.Commands) -> arguments.Parser:
    parser = arguments.add_command(
        commands,
        "run",
        "run a model on arrays or images",
        "lowbit run resnet18.onnx cat.jpg --labels imagenet_labels.txt",
        "lowbit run model.onnx x.npy --output y.npz",
        "lowbit run model.onnx ids=ids.npy mask=mask.npy --select logits",
    )
    arguments.add_model(parser)
    add_inputs(parser)
    add = parser.add_argument
    add("-o", "--output", type=_npz_path, metavar="FILE", help="write the outputs to an .npz file")
    add("--select", action="append", metavar="NAME", help="keep only this output; may be repeated")
    add("--top", type=arguments.positive_int, metavar="K", help="show the K best classes")
    add("--labels", type=Path, metavar="FILE", help="the classes' names, one a line")
    arguments.add_json(parser)
    arguments.add_threads(parser)
    return parser


def execute(args: argparse.Namespace) -> None:
    labels = files.read_labels(args.labels) if args.labels else None
    model = hub.fetch(args.model, args.cleanup)
    if args.output:
        files.check_target(args.output, "--output", [*files.of_model(model), *input_files(args)])
    session = InferenceSession(model, threads=args.threads)
    inputs = read_inputs(session, args)
    outputs = _run(session, inputs, args.select or [value.name for value in session.get_outputs()])

    rows = _class_scores(args, inputs, outputs)
    if labels is not None and rows is not None:
        classes.check_labels(labels, args.labels, rows)
    if args.output:
        files.write_arrays(args.output, outputs)
    paths = next(iter(inputs.image_paths.values()), [])
    rankings = None if rows is None else classes.rank(rows, args.top or _DEFAULT_TOP, labels, paths)
    summaries = [_summary(name, array) for name, array in outputs.items()]
    if args.json:
        ranked = None if rankings is None else list(map(dataclasses.asdict, rankings))
        display.as_json({"outputs": summaries, "classes": ranked})
    elif rankings is not None:
        classes.show(rankings)
    else:
        headings = ["output", "type", "shape", *_FIGURES]
        display.table(headings, map(_cells, summaries), numeric=_FIGURES)


def _run(session: InferenceSession, inputs: Inputs, names: list[str]) -> Feeds:
    results = [session.run(names, feeds) for feeds in _batches(session, inputs)]
    arrays = results[0] if len(results) == 1 else map(_joined, names, zip(*results, strict=True))
    return dict(zip(names, arrays, strict=True))


def _batches(session: InferenceSession, inputs: Inputs) -> list[Feeds]:
    """Splits a batch of images, if every output has the input's batch axis to be joined along."""
    values = session.get_inputs()
    if len(values) != 1 or len(values[0].shape) != 4 or not inputs.image_paths:
        return [inputs.feeds]
    name, axis = values[0].name, values[0].shape[0]
    if not axis or any(output.shape[:1] != [axis] for output in session.get_outputs()):
        return [inputs.feeds]
    images, step = inputs.feeds[name], axis if isinstance(axis, int) else _IMAGE_BATCH
    return [{name: images[start : start + step]} for start in range(0, len(images), step)]


def _joined(name: str, parts: tuple[NDArray[Any], ...]) -> NDArray[Any]:
    if len({part.shape[1:] for part in parts}) > 1:
        raise InvalidArgumentError(f'the shape of "{name}" differs by image; run them one by one')
    return np.concatenate(parts)


def _class_scores(args: argparse.Namespace, inputs: Inputs, outputs: Feeds) -> NDArray[Any] | None:
    """The first output's rows, if classes were asked for or are plainly what is wanted."""
    name, output = next(iter(outputs.items()))
    rows = classes.score_rows(plain(output))
    if not args.top and not args.labels:
        return rows if inputs.image_paths and len(outputs) == 1 and not args.output else None
    if rows is None:
        raise InvalidArgumentError(
            f'--top and --labels need scores of shape [batch, classes], but output "{name}" has '
            f"shape {display.shape_text(output.shape)}"
        )
    return rows


def _summary(name: str, array: NDArray[Any]) -> dict[str, Any]:
    figures: dict[str, float | None] = dict.fromkeys(_FIGURES)
    if array.size:
        with np.errstate(all="ignore"):
            values = array.min(), array.mean(dtype=np.float64), array.max()
        figures = {key: value.item() for key, value in zip(_FIGURES, values, strict=True)}
    return {"name": name, "type": str(array.dtype), "shape": array.shape, **figures}


def _cells(summary: dict[str, Any]) -> list[str]:
    figures = ("" if summary[key] is None else f"{summary[key]:.6g}" for key in _FIGURES)
    return [summary["name"], summary["type"], display.shape_text(summary["shape"]), *figures]
