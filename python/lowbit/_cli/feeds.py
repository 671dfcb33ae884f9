"""From the command line's inputs to a session's feeds."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidArgumentError
from .._session import InferenceSession, NodeArg
from . import folders, images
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
        help="an .npy file, an image, an .npz file of arrays under the inputs' names, "
        "or a folder of such files",
    )
    images.add_options(parser)


class InputFiles:
    """The files that the arguments name. A folder's images form one batch. Its files of arrays may
    differ in their free sizes, so each is run by itself."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._shared: list[tuple[str, Path]] = []
        self._in_turn: list[tuple[str, Path]] = []
        self.skipped: list[folders.Skipped] = []
        for name, path in map(_split_input, arguments):
            if not path.is_dir():
                self._shared.append((name, path))
                continue
            pictures, arrays, skipped = folders.search(path)
            if arrays and self._in_turn:
                raise InvalidArgumentError(
                    f"{path} is a second folder of arrays; "
                    "save .npz files with an array under each input's name, in one folder"
                )
            self._shared += [(name, each) for each in sorted(pictures)]
            self._in_turn += [(name, each) for each in sorted(arrays)]
            self.skipped += skipped
        folders.warn_of(self.skipped)

    def paths(self) -> list[Path]:
        return [path for _, path in self._shared + self._in_turn]

    def read(
        self, session: InferenceSession, chooser: images.Chooser
    ) -> Iterator[tuple[Path | None, Inputs]]:
        """The inputs with each file of a folder of arrays, or once with None if there is none."""
        values = inputs_by_name(session)
        shared = _read_inputs(session, self._shared, chooser)
        if self.paths() and not images_of(shared) and (flags := chooser.options.flags()):
            warn([f"{flags[0]} is for images, and has no effect on arrays"])
        if not self._in_turn:
            yield None, shared
        for name, path in self._in_turn:
            yield path, _joined(shared, _read_arrays(path, name, values))


def images_of(inputs: Inputs) -> list[Images]:
    return [each for each in inputs.values() if isinstance(each, Images)]


def _split_input(argument: str) -> tuple[str, Path]:
    """The name, which may be empty, and the file. A file's own name may hold "="."""
    name, equals, path = argument.partition("=")
    if not equals or os.path.lexists(argument):
        return "", Path(argument)
    return name, Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def _joined(inputs: Inputs, more: Mapping[str, NDArray[Any] | Images]) -> Inputs:
    if twice := inputs.keys() & more.keys():
        raise InvalidArgumentError(f'input "{min(twice)}" is given twice; only images form a batch')
    return {**inputs, **more}


def _read_inputs(
    session: InferenceSession, files: Sequence[tuple[str, Path]], chooser: images.Chooser
) -> Inputs:
    values = inputs_by_name(session)
    inputs: Inputs = {}
    image_paths: dict[str, list[Path]] = {}
    for name, path in files:
        if holds_arrays(path):
            inputs = _joined(inputs, _read_arrays(path, name, values))
        else:
            image_paths.setdefault(input_name(values, name), []).append(path)
    for name, paths in image_paths.items():
        images.read_rgb(paths[0])  # A file that is no image is the first thing to report.
        reader = images.Reader(values[name], chooser, images.stated_by_model(session, values[name]))
        inputs = _joined(inputs, {name: Images(paths, reader)})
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
