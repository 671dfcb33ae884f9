"""The flags for images."""

import argparse
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from .. import arguments
from .framing import LARGEST_SIDE, Size
from .recipe import DEFAULT_CROP_FRACTION, PRESETS, PRESETS_TEXT


@dataclass(frozen=True)
class ImageOptions:
    """Each that is given overrides the preset or the model's configuration."""

    preprocess: str | None = None
    size: Size | None = None
    resize: str | None = None
    crop_fraction: float | None = None
    interpolation: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    bgr: bool = False
    layout: str | None = None

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> Self:
        return cls(**{field.name: getattr(args, field.name) for field in fields(cls)})

    def flags(self) -> list[str]:
        """The words of a command line that gives these options."""
        words = []
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                flag = f"--{field.name.replace('_', '-')}"
                text = ",".join(map(str, value)) if isinstance(value, tuple) else value
                words.append(flag if value is True else f"{flag}={text}")
        return words


def _preset_or_file(text: str) -> str:
    if text not in PRESETS and not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is no file, and none of {PRESETS_TEXT}")
    return text


def _size(text: str) -> Size:
    sizes = arguments.sizes(text)
    if len(sizes) > 2 or not all(0 < size <= LARGEST_SIDE for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 224 or 480x640")
    return sizes[0], sizes[-1]


def _fraction(text: str) -> float:
    return arguments.number(text, "a number above 0 and at most 1", lambda value: 0 < value <= 1)


def add_options(parser: arguments.Parser) -> None:
    add = parser.add_argument_group(
        "images",
        "They are prepared as the model's preprocessor_config.json or timm config.json\n"
        "says. Without one, give --preprocess, or --mean and --std.\n"
        "A float input gets (pixel / 255 - mean) / std, and so does one with a scale,\n"
        "quantized. Any other uint8 input gets the pixels.",
    ).add_argument
    presets = f"{PRESETS_TEXT}; or such a JSON file"
    add("--preprocess", type=_preset_or_file, metavar="PRESET", help=presets)
    free = "if the model leaves it free (default: as configured, or 224)"
    add("--size", type=_size, metavar="HxW", help=free)
    add(
        "--resize",
        choices=("crop", "stretch"),
        help="take the centre, or the whole image at any aspect ratio "
        "(default: as configured, or crop)",
    )
    add(
        "--crop-fraction",
        type=_fraction,
        metavar="F",
        help="the part of the shorter side that a crop keeps (default: as configured, or "
        f"{DEFAULT_CROP_FRACTION}, and all of an image that has the model's size)",
    )
    add(
        "--interpolation",
        choices=("nearest", "bilinear", "bicubic", "lanczos"),
        help="default: as configured, or bilinear",
    )
    each = "one number, or one for each channel"
    add("--mean", type=arguments.numbers, metavar="M[,M,M]", help=each)
    add("--std", type=arguments.numbers, metavar="S[,S,S]", help=each)
    add("--bgr", action="store_true", help="feed blue first; --mean and --std are in that order")
    add("--layout", choices=("nchw", "nhwc"), help="default: as the input's shape shows")
