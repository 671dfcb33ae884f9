"""From an image file to a model's input. The defaults are those of ImageNet classifiers."""

import argparse
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import FileError, InvalidArgumentError
from .._files import naming
from .._session import NodeArg, dtype_of
from . import arguments
from .display import shape_text

if TYPE_CHECKING:
    from PIL.Image import Image

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_IMAGENET_SIZE = 224
_IMAGENET_CROP = 0.875
_LARGEST_SIZE = 1 << 15


@dataclass(frozen=True)
class ImageOptions:
    """The flags of `add_options`; None leaves the choice to the model's input."""

    size: tuple[int, int] | None = None
    resize: str = "crop"
    crop_fraction: float = _IMAGENET_CROP
    interpolation: str = "bilinear"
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


def _size(text: str) -> tuple[int, int]:
    sizes = arguments.sizes(text)
    if len(sizes) > 2 or not all(0 < size <= _LARGEST_SIZE for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 224 or 480x640")
    return sizes[0], sizes[-1]


def _fraction(text: str) -> float:
    return arguments.number(text, "a number above 0 and at most 1", lambda value: 0 < value <= 1)


def add_options(parser: arguments.Parser) -> None:
    group = parser.add_argument_group(
        "images", "A float input gets (pixel / 255 - mean) / std; a uint8 input gets the pixels."
    )
    add = group.add_argument
    add("--size", type=_size, metavar="HxW", help="if the model leaves it free (default: 224)")
    add(
        "--resize",
        choices=("crop", "stretch"),
        default=ImageOptions.resize,
        help="take the centre, or the whole image at any aspect ratio (default: %(default)s)",
    )
    add(
        "--crop-fraction",
        type=_fraction,
        default=ImageOptions.crop_fraction,
        metavar="F",
        help="the part of the shorter side that a crop keeps (default: %(default)s)",
    )
    add(
        "--interpolation",
        choices=("nearest", "bilinear", "bicubic", "lanczos"),
        default=ImageOptions.interpolation,
        help="default: %(default)s",
    )
    each = "one number, or one for each channel; default: ImageNet's, and for a grey input"
    add("--mean", type=arguments.numbers, metavar="M[,M,M]", help=f"{each} 0")
    add("--std", type=arguments.numbers, metavar="S[,S,S]", help=f"{each} 1")
    add("--bgr", action="store_true", help="feed blue first; --mean and --std are in that order")
    add("--layout", choices=("nchw", "nhwc"), help="default: as the input's shape shows")


@dataclass(frozen=True)
class _Geometry:
    channels_last: bool
    channels: int
    height: int
    width: int


def _geometry(value: NodeArg, options: ImageOptions) -> _Geometry:
    described = f'input "{value.name}" has shape {shape_text(value.shape)}'
    # A model may state no rank at all.
    sizes = [size if isinstance(size, int) else None for size in value.shape] or [None] * 4
    if len(sizes) not in (3, 4):
        raise InvalidArgumentError(f"{described}, which is not an image's; give it an .npy file")
    looks_last = sizes[-3] not in (1, 3) and sizes[-1] in (1, 3)
    last = options.layout == "nhwc" if options.layout else looks_last
    channels, *extent = [sizes[-1], *sizes[-3:-1]] if last else sizes[-3:]
    if channels not in (None, 1, 3) or 0 in extent:
        raise InvalidArgumentError(f"{described}, but an image has pixels of 1 or 3 channels")
    wanted = options.size or (_IMAGENET_SIZE, _IMAGENET_SIZE)
    height, width = (fixed or free for fixed, free in zip(extent, wanted, strict=True))
    if options.size not in (None, (height, width)):
        raise InvalidArgumentError(f"{described}, so --size cannot be {wanted[0]}x{wanted[1]}")
    return _Geometry(last, channels or 3, height, width)


def _decode(path: Path) -> "Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    with naming(path), warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(path) as file:
                return ImageOps.exif_transpose(file) or file.copy()
        except UnidentifiedImageError:
            raise FileError(f"{path} is not an .npy file, an .npz file or an image") from None
        except (Image.DecompressionBombError, SyntaxError, ValueError, EOFError) as error:
            raise FileError(f"{path}: cannot read it: {error}") from None


def _read_rgb(path: Path) -> "Image":
    """The image upright, with 8 bits a channel, and white behind any transparency."""
    from PIL import Image

    image = _decode(path)
    if image.mode in ("F", "LAB"):
        raise FileError(f"{path} holds float or Lab pixels; convert it to RGB, or to an .npy file")
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip and not scale.
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _pixels(image: "Image", geometry: _Geometry, options: ImageOptions) -> NDArray[np.uint8]:
    from PIL import Image

    image = image.convert("RGB" if geometry.channels == 3 else "L")
    box = None
    if options.resize == "crop":
        zoom = min(image.width / geometry.width, image.height / geometry.height)
        left = max(0, image.width - geometry.width * zoom * options.crop_fraction) / 2
        top = max(0, image.height - geometry.height * zoom * options.crop_fraction) / 2
        box = (left, top, image.width - left, image.height - top)
    method = Image.Resampling[options.interpolation.upper()]
    pixels = np.atleast_3d(np.asarray(image.resize((geometry.width, geometry.height), method, box)))
    return pixels[..., ::-1] if options.bgr else pixels


def _normalised(
    pixels: NDArray[np.uint8], dtype: np.dtype[Any], options: ImageOptions
) -> NDArray[Any]:
    channels = pixels.shape[-1]
    order = -1 if options.bgr else 1
    mean = options.mean or (_IMAGENET_MEAN[::order] if channels == 3 else (0.0,))
    std = options.std or (_IMAGENET_STD[::order] if channels == 3 else (1.0,))
    for flag, values in (("--mean", mean), ("--std", std)):
        if len(values) not in (1, channels):
            raise InvalidArgumentError(
                f"{flag} has {len(values)} numbers, but the channel count is {channels}"
            )
    if 0 in std:
        raise InvalidArgumentError("--std must not be 0")
    scaled = pixels.astype(np.float32) / 255
    with np.errstate(all="ignore"):
        result = ((scaled - np.array(mean, np.float32)) / np.array(std, np.float32)).astype(dtype)
    if not np.isfinite(result).all():
        raise InvalidArgumentError(f"--mean and --std give values that {dtype} cannot hold")
    return result


def read_images(paths: Sequence[Path], value: NodeArg, options: ImageOptions) -> NDArray[Any]:
    """The images as one batch, in the layout and type of the input `value`."""
    first = _read_rgb(paths[0])  # A file that is no image is the first thing to report.
    geometry = _geometry(value, options)
    dtype = dtype_of(value)
    images = itertools.chain([first], map(_read_rgb, paths[1:]))
    batch: NDArray[Any] = np.stack([_pixels(image, geometry, options) for image in images])
    if dtype.kind == "f":
        batch = _normalised(batch, dtype, options)
    elif dtype != np.uint8:
        raise InvalidArgumentError(
            f'input "{value.name}" is {dtype}, but an image can feed only floats or uint8'
        )
    elif options.mean or options.std:
        raise InvalidArgumentError(f'input "{value.name}" is uint8: it takes no --mean or --std')
    if not geometry.channels_last:
        batch = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
    return batch[0] if len(value.shape) == 3 and len(paths) == 1 else batch
