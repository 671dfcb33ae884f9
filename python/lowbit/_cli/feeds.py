"""From the command line's inputs to a session's feeds."""

import argparse
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._dtypes import plain_type
from .._errors import InvalidArgumentError, LimitExceededError
from .._session import InferenceSession, NodeArg, dtype_of
from . import images
from .arguments import Parser, Shape, input_name
from .files import holds_arrays, read_arrays

Feeds: TypeAlias = dict[str, NDArray[Any]]


@dataclass
class Inputs:
    feeds: Feeds = field(default_factory=dict)
    image_paths: dict[str, list[Path]] = field(default_factory=dict)
    """For each input that images feed, the file of each row."""

    def add(self, name: str, array: NDArray[Any]) -> None:
        if name in self.feeds:
            raise InvalidArgumentError(f'input "{name}" is given twice; only images form a batch')
        self.feeds[name] = array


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


def _split_input(argument: str) -> tuple[str, Path]:
    """The name, which may be empty, and the file. A file's own name may hold "="."""
    name, equals, path = argument.partition("=")
    if not equals or os.path.lexists(argument):
        return "", Path(argument)
    return name, Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def read_inputs(session: InferenceSession, args: argparse.Namespace) -> Inputs:
    inputs = Inputs()
    for name, path in map(_split_input, args.inputs):
        if holds_arrays(path):
            for key, array in _named_arrays(name, path).items():
                inputs.add(input_name(session, key), array)
        else:
            inputs.image_paths.setdefault(input_name(session, name), []).append(path)
    options = images.ImageOptions.from_args(args)
    for value in session.get_inputs():
        if paths := inputs.image_paths.get(value.name):
            inputs.add(value.name, images.read_images(paths, value, options))
    return inputs


def _named_arrays(name: str, path: Path) -> Feeds:
    arrays = read_arrays(path)
    if not name:
        return arrays
    if name not in arrays and len(arrays) > 1:
        raise InvalidArgumentError(f'{path} has no array "{name}", only {", ".join(arrays)}')
    return {name: arrays.get(name, next(iter(arrays.values())))}


def random_feeds(values: list[NodeArg], shapes: Mapping[str, Shape]) -> Feeds:
    """Seeded values. Integers wider than a byte may be indices or masks, so they are 0 or 1."""
    random = np.random.default_rng(0)
    feeds = {}
    for value in values:
        declared = tuple(size if isinstance(size, int) else 1 for size in value.shape)
        shape = shapes.get(value.name, declared)
        if math.prod(size or 1 for size in shape) >= 2**48:
            raise LimitExceededError(f'input "{value.name}" is too large at shape {list(shape)}')
        dtype = dtype_of(value)
        if plain_type(dtype).kind == "f":
            feeds[value.name] = random.standard_normal(shape, np.float32).astype(dtype)
        else:
            limit = 256 if dtype in (np.uint8, np.int8) else 2
            feeds[value.name] = random.integers(limit, size=shape, dtype=np.uint8).astype(dtype)
    return feeds
