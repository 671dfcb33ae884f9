"""From the command line's inputs to a session's feeds."""

import argparse
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidArgumentError
from .._session import InferenceSession, NodeArg
from . import images
from .arguments import Parser, input_name, inputs_by_name
from .display import warn
from .files import holds_arrays, open_arrays
from .sample_arrays import array_key, check_type, converted

Feeds: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Images:
    """The images for one input. Like an array it has rows, but only a slice of them is decoded."""

    paths: Sequence[Path]
    reader: images.Reader

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        paths = self.paths[rows]
        first = self.reader.read(paths[0])
        batch = np.empty((len(paths), *first.shape), first.dtype)
        for row, path in enumerate(paths):
            image = self.reader.read(path) if row else first
            if image.shape != first.shape:
                raise InvalidArgumentError(
                    f"{path} and {paths[0]} get different sizes; give --size, or run each alone"
                )
            batch[row] = image
        return batch


Inputs: TypeAlias = dict[str, NDArray[Any] | Images]


def add_inputs(parser: Parser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        default=[],
        metavar="[NAME=]FILE",
        help="an .npy file, an image, or an .npz file of arrays under the inputs' names",
    )
    images.add_options(parser)


def input_files(args: argparse.Namespace) -> list[Path]:
    return [path for _, path in map(_split_input, args.inputs)]


def images_of(inputs: Inputs) -> list[Images]:
    return [each for each in inputs.values() if isinstance(each, Images)]


def _split_input(argument: str) -> tuple[str, Path]:
    """The name, which may be empty, and the file. A file's own name may hold "="."""
    name, equals, path = argument.partition("=")
    if not equals or os.path.lexists(argument):
        return "", Path(argument)
    return name, Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def read_inputs(
    session: InferenceSession, arguments: Sequence[str], chooser: images.Chooser
) -> Inputs:
    values = inputs_by_name(session)
    inputs: Inputs = {}
    image_paths: dict[str, list[Path]] = {}

    def add(name: str, rows: NDArray[Any] | Images) -> None:
        if name in inputs:
            raise InvalidArgumentError(f'input "{name}" is given twice; only images form a batch')
        inputs[name] = rows

    for name, path in map(_split_input, arguments):
        if holds_arrays(path):
            for key, array in _read_arrays(path, name, values).items():
                add(key, array)
        else:
            image_paths.setdefault(input_name(values, name), []).append(path)
    for name, paths in image_paths.items():
        images.read_rgb(paths[0])  # A file that is no image is the first thing to report.
        add(name, Images(paths, images.Reader(values[name], chooser)))
    if inputs and not image_paths and (flags := chooser.options.flags()):
        warn([f"{flags[0]} is for images, and has no effect on arrays"])
    return inputs


def _read_arrays(path: Path, name: str, values: Mapping[str, NodeArg]) -> Feeds:
    """By input. Arrays that no input needs, such as labels, are not read."""
    with open_arrays(path) as stored:
        if name or len(values) == 1 or "" in stored:
            value = values[input_name(values, name)]
            keys = {value.name: array_key(path, stored, value, is_alone=True)}
        elif not (keys := {key: key for key in stored if key in values}):
            raise InvalidArgumentError(
                f"{path} has no array under an input's name, only {', '.join(stored)}; "
                f"the model's inputs are: {', '.join(values) or 'none'}"
            )
        feeds = {}
        for target, key in keys.items():
            array, value = stored[key], values[target]
            check_type(path, value, array.dtype)
            feeds[target] = converted(array.take(array.shape), value, f'{path}: input "{target}"')
        return feeds
